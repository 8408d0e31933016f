id: computed-constants
message: found {op}
patterns:
  - match: |
      t = Mul(x, a)
      y = Mul(t, b)
    where: {a: {weight: true}, b: {weight: true}}
    rewrite: |
      product = Mul(a, b)
      y = Mul(x, product)
  - match: y = PRelu(x, slope)
    rewrite: y = LeakyRelu<alpha = @slope>(x)
  - match: y = Tile(x, order)
    rewrite: y = com.example.Repeat<counts = @order>(x)
tests:
  - name: a scalar broadcasts
    before: "g (float[2] x) => (float[2] y) <float a = {3}, float[2] b = {1, 2}> { t = Mul(x, a)  y = Mul(t, b) }"
    after: "g (float[2] x) => (float[2] y) <float[2] p = {3, 6}> { y = Mul(x, p) }"
  - name: integers
    before: "g (int32 x) => (int32 y) <int32 a = {3}, int32 b = {-5}> { t = Mul(x, a)  y = Mul(t, b) }"
    after: "g (int32 x) => (int32 y) <int32 p = {-15}> { y = Mul(x, p) }"
  - name: an integer product that wraps around stays a node
    before: "g (int32 x) => (int32 y) <int32 a = {70000}> { t = Mul(x, a)  y = Mul(t, a) }"
    after: "g (int32 x) => (int32 y) <int32 a = {70000}> { p = Mul(a, a)  y = Mul(x, p) }"
  - name: a product that underflows
    reported: "g (float x) => (float y) <float a = {1e-30}> { t = Mul(x, a)  y = Mul(t, a) }"
    message: the constant 'product' does not fit float32
  - name: a vector of one element becomes a scalar attribute
    before: "g (float[2] x) => (float[2] y) <float[1] s = {0.25}> { y = PRelu(x, s) }"
    after: "g (float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 0.25>(x) }"
  - reported: "g (float[2] x) => (float[2] y) <float[2] s = {1, 2}> { y = PRelu(x, s) }"
    message: "'slope' has 2 elements, but 'alpha' takes one"
  - reported: "g (float[2] x, float s) => (float[2] y) { y = PRelu(x, s) }"
    message: "'slope' is not a small constant"
  - name: without a schema the tensor selects the attribute's type
    before: |
      <ir_version: 10, opset_import: ["" : 18, "com.example" : 1]>
      g (float[2] x) => (float[6] y) <int64[1] n = {3}> { y = Tile(x, n) }
    after: |
      <ir_version: 10, opset_import: ["" : 18, "com.example" : 1]>
      g (float[2] x) => (float[6] y) { y = com.example.Repeat<counts = [3]>(x) }
