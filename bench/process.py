"""Measures one whole process."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from tools.oracle.tool import ROOT

# A child's peak memory starts at its parent's, so a small launcher process spawns it.
LAUNCHER = """
import os, resource, sys, time
for limit, value in zip((resource.RLIMIT_CPU, resource.RLIMIT_AS), map(int, sys.argv[1:3])):
    if value:
        resource.setrlimit(limit, (value, value))
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[3], sys.argv[3:], os.environ, file_actions=quiet), 0)
seconds = time.perf_counter() - start
print(os.waitstatus_to_exitcode(status), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


@dataclass(frozen=True)
class Usage:
    exit_code: int  # Negative for a signal.
    seconds: float
    cpu_seconds: float
    megabytes: float  # Peak resident memory, in 10^6 bytes.
    stderr: str


def measure_process(command: Sequence[object], max_cpu_seconds: int = 0, max_bytes: int = 0) -> Usage:
    """Discards standard output. `max_bytes` caps the address space; 0 sets no limit."""
    argv = [sys.executable, "-I", "-S", "-c", LAUNCHER, *map(str, (max_cpu_seconds, max_bytes, *command))]
    process = subprocess.run(argv, capture_output=True, text=True, errors="replace", check=True, cwd=ROOT)
    code, seconds, cpu_seconds, kibibytes = process.stdout.split()
    return Usage(int(code), float(seconds), float(cpu_seconds), int(kibibytes) * 1024 / 1e6, process.stderr)
