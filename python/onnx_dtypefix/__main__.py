"""`python -m onnx_dtypefix` executes the program, for installations whose bin/ is not on PATH."""

import os
import sys

from ._program import Error, find_program

try:
    program = find_program()
except Error as error:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)
os.execv(program, [program, *sys.argv[1:]])
