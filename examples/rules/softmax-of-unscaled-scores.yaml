# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: softmax-of-unscaled-scores
summary: A Softmax reads a MatMul with no scale in between.
message: "the scores of this Softmax are not scaled"
match: |
  scores = MatMul(q, k)
  masked = Add?(scores, mask)  # There may be a mask,
  logits = _*(masked)          # and any number of casts and reshapes.
  y = Softmax(logits)
where:
  q: &unscaled {not: {op: [Mul, Div]}}
  k: *unscaled
tests:
  - name: directly
    reported: |
      g (float[4,4] q, float[4,4] k) => (float[4,4] y) {
        scores = MatMul(q, k)
        y = Softmax(scores)
      }
  - name: through a mask, a Cast and a Flatten
    reported: |
      g (float16[2,4,4] q, float16[4,4] k, float16[4] mask) => (float[8,4] y) {
        scores = MatMul(q, k)
        masked = Add(mask, scores)
        wide = Cast<to = 1>(masked)
        flat = Flatten<axis = 2>(wide)
        y = Softmax(flat)
      }
  - unchanged: |
      g (float[4,4] q, float[4,4] k, float scale) => (float[4,4] y) {
        scores = MatMul(q, k)
        scaled = Mul(scores, scale)
        y = Softmax(scaled)
      }
