# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: multiply-by-reciprocal
summary: A division by a constant becomes a multiplication.
message: "Div by a constant"
match: y = Div(x, c)
where:
  c: {constant: true, dtype: [float32, float16, bfloat16], elements: {max: 1024}}
rewrite: |
  inverse = Reciprocal(c)
  y = Mul(x, inverse)
tests:
  - before: |
      g (float[2] x) => (float[2] y) <float[2] c = {4, 0.5}> {
        y = Div(x, c)
      }
    after: |
      g (float[2] x) => (float[2] y) <float[2] inverse = {0.25, 2}> {
        y = Mul(x, inverse)
      }
  - name: the reciprocal of the smallest float16 overflows
    reported: |
      g (float16[2] x) => (float16[2] y) <float16 c = {1}> {
        y = Div(x, c)
      }
    message: the constant 'inverse' does not fit float16
