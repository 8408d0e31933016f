# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: pin-overflowing-exp
summary: An Exp that may overflow float16 computes in float32, and so does its consumer.
message: "Exp of a value in {x.range} may overflow float16"
match: |
  large = Exp(x)
  y = _(large)
where:
  large: {may-overflow: float16}
pin: float32
tests:
  - before: |
      g (float16[4] x) => (float16[4] y) {
        large = Exp(x)
        y = Reciprocal(large)
      }
    after: |
      g (float16[4] x) => (float16[4] y) {
        wide = Cast<to = 1>(x)
        large = Exp(wide)
        small = Reciprocal(large)
        y = Cast<to = 10>(small)
      }
  - name: a bounded operand
    unchanged: |
      g (float16[4] x) => (float16[4] y) {
        bounded = Tanh(x)
        large = Exp(bounded)
        y = Reciprocal(large)
      }
