"""Inputs that exceed a limit. The tests require each error, and the benchmarks time it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx

from bench.inputs.models import make_early_exit_model

HEADER = '<ir_version: 10, opset_import: ["" : 20, "local" : 1]>\n'
FUNCTION_HEADER = '<domain: "local", opset_import: ["" : 20, "local" : 1]>\n'
RELU = HEADER + "g (float[4] x) => (float[4] y) { y = Relu(x) }"
RULE = "id: divergent\nmessage: found\nfix: safe\nmatch: y = Relu(x)\n"
EXPONENTIAL_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


def make_call_tree(depth: int, make_body: Callable[[int, str], str], inputs: int = 1) -> onnx.ModelProto:
    """A chain of functions over v0, v1 and so on. `make_body` gets the level and the callee, and computes y."""
    names = ", ".join(f"v{index}" for index in range(inputs))
    bodies = [*(make_body(level, f"local.f{level + 1}") for level in range(depth)), "y = Cast<to = 1>(v0)"]
    main = f"g (float[4] x) => (float[4] y) {{ y = local.f0({', '.join(['x'] * inputs)}) }}\n"
    functions = (f"{FUNCTION_HEADER}f{level} ({names}) => (y) {{ {text} }}\n" for level, text in enumerate(bodies))
    return onnx.parser.parse_model(HEADER + main + "".join(functions))


def _make_doubling_signatures(depth: int) -> onnx.ModelProto:
    def make_body(level: int, callee: str) -> str:
        same = [f"v{index}" for index in range(depth)]
        changed = [*same[:level], "half", *same[level + 1 :]]
        calls = f"a = {callee}({', '.join(same)}) b = {callee}({', '.join(changed)})"
        return f"half = Cast<to = 10>(v{level}) {calls} y = Add(a, b)"

    return make_call_tree(depth, make_body, inputs=depth)


@dataclass(frozen=True)
class LimitCase:
    name: str
    cause: str  # A part of the error message.
    model: Callable[[], onnx.ModelProto] = lambda: onnx.parser.parse_model(RELU)
    flag: str = ""
    yaml: Callable[[], str] = str

    def write(self, directory: Path) -> list[str | Path]:
        """Returns the arguments of `fix`, except the output."""
        model, yaml = directory / "model.onnx", directory / "file.yaml"
        model.write_bytes(self.model().SerializeToString())
        yaml.write_text(self.yaml())
        return [model, self.flag, yaml] if self.flag else [model]


LIMIT_CASES = (
    LimitCase("1,000 nested subgraphs", "nested", lambda: make_early_exit_model(1000, layers_per_level=0)),
    LimitCase(
        "5,000 nested function calls", "512", lambda: make_call_tree(5000, lambda _, callee: f"y = {callee}(v0)")
    ),
    LimitCase("Functions called with 2^30 sets of types", "inline", lambda: _make_doubling_signatures(30)),
    LimitCase("A rule that does not converge", "divergent", flag="--rules", yaml=lambda: RULE + "rewrite: y = Relu(x)"),
    LimitCase(
        "A rule that doubles the graph",
        "divergent",
        flag="--rules",
        yaml=lambda: RULE + "rewrite: a = Relu(x) y = Relu(a)",
    ),
    LimitCase("A 50 MB rule file", "MiB", flag="--rules", yaml=lambda: "tests:\n" + "  - [a,b]\n" * 5_000_000),
    LimitCase(
        "A config whose aliases give 2^60 values", "100,000 values", flag="--config", yaml=lambda: EXPONENTIAL_ALIASES
    ),
    LimitCase("A config nested 100,000 deep", "nested", flag="--config", yaml=lambda: "[" * 100_000),
)
