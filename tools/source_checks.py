"""Checks the structure of the C++ sources: the include direction, and where operators are named."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

LAYER_LIST = Path("cmake/Layers.cmake")
OPERATOR_TABLE = Path("ir/ops/op_table.inc")
# The directory of the precompiled header, which every source includes.
LOWEST_LAYER = "cmake"
# These trees may include every layer, and no layer may include them.
CLIENT_TREES = ("examples", "tests")
OPERATOR_NAME_TREES = ("ir/ops", "passes/patterns", *CLIENT_TREES)

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<](.+?)[">]', re.MULTILINE)
_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/
    | R"(?P<delimiter>\w*)\((?P<raw>.*?)\)(?P=delimiter)"
    | "(?P<string>(?:\\.|[^"\\\n])*)"
    | (?<!\w)'(?:\\.|[^'\\\n])+'""",
    re.DOTALL | re.VERBOSE,
)


def read_layers(root: Path) -> list[str]:
    """Returns the directories of LAYER_LIST, lowest first."""
    text = re.sub(r"#.*", "", (root / LAYER_LIST).read_text())
    return text.partition("set(DTYPEFIX_LAYERS")[2].partition(")")[0].split()


def find_layer_violations(root: Path, files: Iterable[Path]) -> Iterator[str]:
    """Yields an error for each upward include, and each file in an unlisted directory. `files` are relative to `root`.

    The layers are totally ordered, so sources without an upward include have no cycle between directories.
    """
    layers = [LOWEST_LAYER, *read_layers(root)]
    for layer in sorted({layer for layer in layers if layers.count(layer) > 1}):
        yield f"{LAYER_LIST}: duplicate directory '{layer}'"
    for file in files:
        directory = str(file.parent)
        if file.parts[0] in CLIENT_TREES:
            continue
        if directory not in layers:
            yield f"{file}: directory '{directory}' is not listed in {LAYER_LIST}"
            continue
        allowed = layers[: layers.index(directory) + 1]
        text = (root / file).read_text()
        for include in _INCLUDE.finditer(text):
            candidates = (Path(os.path.normpath(base / include[1])) for base in (file.parent, Path()))
            header = next((path for path in candidates if (root / path).is_file()), None)
            if header is not None and str(header.parent) not in allowed:
                location = _format_location(file, text, include.start())
                yield f"{location}: '{directory}' includes {header}, which is not in an earlier layer of {LAYER_LIST}"


def find_operator_strings(root: Path, files: Iterable[Path]) -> Iterator[str]:
    """Yields an error for each string literal that is an operator's name, or a list of such names."""
    operators = set(re.findall(r'^OP\(\w+,\s*\w+,\s*"(\w+)"', (root / OPERATOR_TABLE).read_text(), re.MULTILINE))
    for file in files:
        if any(file.is_relative_to(tree) for tree in OPERATOR_NAME_TREES):
            continue
        text = (root / file).read_text()
        for token in _TOKEN.finditer(text):
            literal = token["string"] or token["raw"] or ""
            if operators.issuperset(re.split(r"[\s,|]+", literal)):
                location = _format_location(file, text, token.start())
                yield f'{location}: the string "{literal}" names an operator; use OpKind or OpInfo'


def _format_location(file: Path, text: str, offset: int) -> str:
    line_number = text.count("\n", 0, offset) + 1
    return f"{file}:{line_number}"
