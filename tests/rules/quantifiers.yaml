id: quantifiers
message: "{op} of {x.name}"
patterns:
  - match: |
      t = _*(x)
      y = Exp(t)
    where: {t: {op: [Transpose, Neg]}}
  - match: |
      t = Cast*<to = 1>(x)
      y = Log(t)
    where: {x: {dtype: float64}}
  - match: |
      scale = Abs(s)
      t = Mul?(x, scale)
      y = Relu(t)
    where: {s: {rank: 0}}
  - match: y = Gemm(x, w, bias?)
    where: {bias: {dtype: float32, rank: 1}, x: {not: {op: Identity}}}
    rewrite: y = com.microsoft.FusedGemm(x, w, bias)
  - match: y = Max(x, others...)
    where: {others: {constant: true}}
    rewrite: y = Min(others..., x)
  - match: y = Einsum<equation = "...i->...">(x)
tests:
  - name: the longest chain of the listed operators
    reported: "g (float[2] v) => (float[2] y) { a = Abs(v)  n = Neg(a)  t = Transpose(n)  y = Exp(t) }"
    message: Exp of a
  - name: an empty chain
    reported: "g (float[2] v) => (float[2] y) { y = Exp(v) }"
    message: Exp of v
  - name: a shorter chain that satisfies the conditions
    reported: "g (double[2] v) => (float[2] y) { a = Cast<to = 1>(v)  b = Cast<to = 1>(a)  y = Log(b) }"
    message: Log of v
  - name: each node of a chain has the attribute
    unchanged: "g (double[2] v) => (float[2] y) { a = Cast<to = 10>(v)  b = Cast<to = 1>(a)  y = Log(b) }"
  - name: an optional node that is present
    reported: "g (float[2] v, float s) => (float[2] y) { a = Abs(s)  t = Mul(a, v)  y = Relu(t) }"
    message: Relu of v
  - name: an optional node that fails a condition counts as absent
    reported: "g (float[2] v, float[2] s) => (float[2] y) { a = Abs(s)  t = Mul(v, a)  y = Relu(t) }"
    message: Relu of t
  - name: an optional input that is absent
    before: "g (float[2,2] v) => (float[2,2] y) { y = Gemm(v, v) }"
    after: "g (float[2,2] v) => (float[2,2] y) { y = com.microsoft.FusedGemm(v, v) }"
  - name: an optional input that is present
    before: "g (float[2,2] v, float[2] b) => (float[2,2] y) { y = Gemm(v, v, b) }"
    after: "g (float[2,2] v, float[2] b) => (float[2,2] y) { y = com.microsoft.FusedGemm(v, v, b) }"
  - name: an optional input that fails its condition
    unchanged: "g (float[2,2] v) => (float[2,2] y) { y = Gemm(v, v, v) }"
  - name: the remaining inputs
    before: "g (float v) => (float y) <float a = {1}, float b = {2}> { y = Max(v, a, b) }"
    after: "g (float v) => (float y) <float a = {1}, float b = {2}> { y = Min(a, b, v) }"
  - name: one of the remaining inputs fails the condition
    unchanged: "g (float v) => (float y) <float a = {1}> { y = Max(v, a, v) }"
  - name: an ellipsis in a string is text
    reported: 'g (float[2] v) => (float y) { y = Einsum<equation = "...i->...">(v) }'
