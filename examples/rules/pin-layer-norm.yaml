# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: pin-layer-norm
summary: LayerNormalization computes in float32, also under --dtype.
message: "LayerNormalization computes in {x.dtype}"
fix: safe
match: y = LayerNormalization(x, ...)
pin: float32
tests:
  - name: adjacent nodes need no cast between them
    before: |
      g (float16[2,1] x) => (float16[2,1] y) <float16[1] gain = {15360}> {
        once = LayerNormalization(x, gain)
        y = LayerNormalization(once, gain)
      }
    after: |
      g (float16[2,1] x) => (float16[2,1] y) <float[1] gain = {1}> {
        wide = Cast<to = 1>(x)
        once = LayerNormalization(wide, gain)
        twice = LayerNormalization(once, gain)
        y = Cast<to = 10>(twice)
      }
  - unchanged: |
      g (float[2,1] x) => (float[2,1] y) <float[1] gain = {1}> {
        y = LayerNormalization(x, gain)
      }
