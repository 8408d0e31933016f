id: wildcards
message: "{op} reads {x.name}"
patterns:
  - match: y = _(x)
    where:
      x: {dtype: int32}
      y: {not: {name: allowed.*}}
  - match: y = _(x)
    where:
      x: {dtype: half}
      y: {op: [Exp, LeakyRelu]}
    rewrite: |
      wide = Cast<to = 1>(x)
      result = _(wide)
      y = CastLike(result, x)
tests:
  - name: any operator and any position
    reported: "g (float[4] v, int32[2] i) => (float[2] y) { y = Gather(v, i) }"
    message: Gather reads i
  - name: an exception by node name
    unchanged: "g (float[4] v, int32[2] i) => (float[2] y) { [allowed_1] y = Gather(v, i) }"
  - name: the matched operator, before CastLike existed
    with: {opset: 13}
    before: "g (float16[4] x) => (float16[4] y) { y = LeakyRelu<alpha = 0.5>(x) }"
    after: |
      g (float16[4] x) => (float16[4] y) {
        wide = Cast<to = 1>(x)
        result = LeakyRelu<alpha = 0.5>(wide)
        y = Cast<to = 10>(result)
      }
  - name: an operator that is not listed
    unchanged: "g (float16[4] x) => (float16[4] y) { y = Tanh(x) }"
