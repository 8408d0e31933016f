# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: no-additive-mask
summary: Attention masks select with Where, and are not added to the scores.
message: "a {mask.dtype} attention mask is added to the scores"
match: |
  masked = Add(scores, mask)
  logits = _*(masked)
  y = Softmax(logits)
where:
  mask: {mask: true}
tests:
  - reported: |
      g (float[4] scores, bool[4] keep) => (float[4] y) <float zero = {0}, float fill = {-3e38}> {
        mask = Where(keep, zero, fill)
        masked = Add(scores, mask)
        y = Softmax(masked)
      }
  - name: a bias
    unchanged: |
      g (float[4] scores, bool[4] keep) => (float[4] y) <float zero = {0}, float step = {-3}> {
        bias = Where(keep, zero, step)
        biased = Add(scores, bias)
        y = Softmax(biased)
      }
