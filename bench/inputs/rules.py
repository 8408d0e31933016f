"""A team's rule files, many of them."""

from __future__ import annotations

from pathlib import Path

from bench.inputs.cache import cached

# The first five are common in the models, so that a part of the rules is tried on most nodes.
OPERATORS = ("Add", "Mul", "MatMul", "Div", "Reshape", "Sub", "Pow", "Max", "Min", "PRelu")
RULE = """\
version: 1
id: team-rule-{index}
severity: warning
summary: Adapter {index} computes its {op} in float32.
message: "{op} runs in {{x.dtype}}"
match: |
  y = {op}(x, w)
where:
  x: {{dtype: [float16, bfloat16]}}
  y: {{module: 'adapters\\.{index}\\..*'}}
rewrite: |
  wide = Cast<to = 1>(x)
  other = {other}
  result = {op}(wide, other)
  y = CastLike(result, x)
tests:
  - name: already float32
    unchanged: |
      g (float[2,2] x, {second} w) => (float[2,2] y) {{
        ["/adapters.{index}/dense/{op}"] y = {op}(x, w)
      }}
"""


@cached
def generate_team_rules(directory: Path, count: int) -> None:
    for index in range(count):
        op = OPERATORS[index % len(OPERATORS)]
        second, other = ("int64[2]", "Identity(w)") if op == "Reshape" else ("float[2,2]", "Cast<to = 1>(w)")
        (directory / f"{index}.yaml").write_text(RULE.format(index=index, op=op, second=second, other=other))
