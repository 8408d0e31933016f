# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: no-large-float32-weight
severity: error
summary: No float32 weight may be larger than 1 MB.
message: "a float32 weight of shape {w.shape} takes {w.bytes}"
match: w
where:
  w: {weight: true, dtype: float32, bytes: {min: 1 MB}}
tests:
  # `w` has no data here, as in a model that was exported without its weights.
  - reported: |
      g (float[1,512] x) => (float[1,512] y) <float[512,512] w> {
        y = MatMul(x, w)
      }
    message: shape [512, 512] takes 1.049 MB
  - name: a smaller weight and a large input
    unchanged: |
      g (float[1024,512] x) => (float[1024,256] y) <float[512,256] w> {
        y = MatMul(x, w)
      }
