id: constants
message: "{op} by {c.value}"
patterns:
  - match: y = Mul(x, c)
    where: {c: {value: 1, rank: 0}}
    rewrite: y = Identity(x)
  - match: y = Div(x, c)
    where: {c: {value: 2}}
    rewrite: |
      half = Constant<value_float = 0.5>()
      typed = CastLike(half, x)
      y = Mul(x, typed)
  - match: y = Sub(x, c)
    where: {c: {value: 0.1}}
    rewrite: |
      tiny = Constant<value_float = 1e-9>()
      typed = CastLike(tiny, x)
      y = Add(x, typed)
  - match: y = Pow(x, c)
    where: {c: {constant: true, not: {value: {min: 0, max: 4}}}}
tests:
  - name: a node that is an identity
    before: "g (float[4] x) => (float[4] y) <float c = {1}> { m = Mul(c, x)  y = Relu(m) }"
    after: "g (float[4] x) => (float[4] y) { y = Relu(x) }"
    message: Mul by 1
  - name: input and output keep their names
    before: "g (float[4] x) => (float[4] y) { c = Constant<value_float = 1.0>()  y = Mul(x, c) }"
    after: "g (float[4] x) => (float[4] y) { y = Identity(x) }"
  - name: another rank
    unchanged: "g (float[4] x) => (float[1,4] y) <float[1,1] c = {1}> { y = Mul(x, c) }"
  - name: an input may override it
    unchanged: "g (float[4] x, float c = {1}) => (float[4] y) { y = Mul(x, c) }"
  - name: a constant in the operand's type, before CastLike existed
    with: {opset: 13}
    before: "g (float16[4] x) => (float16[4] y) <float16 c = {16384}> { y = Div(x, c) }"
    after: "g (float16[4] x) => (float16[4] y) <float16 c = {14336}> { y = Mul(x, c) }"
  - name: Div does not commute
    unchanged: "g (float[4] x) => (float[4] y) <float c = {2}> { y = Div(c, x) }"
  - name: a fraction is not an integer
    reported: "g (int32[4] x) => (int32[4] y) <int32 c = {2}> { y = Div(x, c) }"
    message: the constant 'half' does not fit int32
  - name: a rounded value matches, and a constant may not become zero
    reported: "g (float16[4] x) => (float16[4] y) <float16 c = {11878}> { y = Sub(x, c) }"
    message: the constant 'tiny' does not fit float16
  - name: the next float16 does not match
    unchanged: "g (float16[4] x) => (float16[4] y) <float16 c = {11879}> { y = Sub(x, c) }"
  - name: one element out of range
    reported: "g (float[2] x) => (float[2] y) <float[2] c = {2, 5}> { y = Pow(x, c) }"
  - name: all in range
    unchanged: "g (float[2] x) => (float[2] y) <float[2] c = {0, 4}> { y = Pow(x, c) }"
