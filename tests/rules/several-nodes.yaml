id: several-nodes
message: "x * Sigmoid(x) in {x.dtype}"
match: |
  gate = Sigmoid(x)
  y = Mul(x, gate)
where:
  opset: {min: 24}
rewrite: y = Swish(x)
tests:
  - name: in the other order
    with: &new {opset: 24}
    before: "g (float[4] x) => (float[4] y) { s = Sigmoid(x)  y = Mul(s, x) }"
    after: "g (float[4] x) => (float[4] y) { y = Swish(x) }"
    message: x * Sigmoid(x) in float32
  - name: the inner value has another user
    with: *new
    before: "g (float[4] x) => (float[4] y, float[4] s) { s = Sigmoid(x)  y = Mul(x, s) }"
    after: "g (float[4] x) => (float[4] y, float[4] s) { s = Sigmoid(x)  y = Swish(x) }"
  - name: in a subgraph, with a captured inner value
    with: *new
    before: |
      g (bool c, float[4] x) => (float[4] y) {
        s = Sigmoid(x)
        y = If(c) <then_branch = t () => (float[4] a) { a = Mul(x, s) },
                   else_branch = e () => (float[4] b) { b = Neg(x) }>
      }
    after: |
      g (bool c, float[4] x) => (float[4] y) {
        y = If(c) <then_branch = t () => (float[4] a) { a = Swish(x) },
                   else_branch = e () => (float[4] b) { b = Neg(x) }>
      }
  - name: in a function that is called twice
    with: *new
    before: |
      g (float[4] x, float[4] h) => (float[4] y, float[4] z) { y = local.F(x)  z = local.F(h) }
      <domain: "local", opset_import: ["" : 24]>
      F (a) => (b) { s = Sigmoid(a)  b = Mul(a, s) }
    after: |
      g (float[4] x, float[4] h) => (float[4] y, float[4] z) { y = local.F(x)  z = local.F(h) }
      <domain: "local", opset_import: ["" : 24]>
      F (a) => (b) { b = Swish(a) }
  - name: one name cannot be two values
    with: *new
    unchanged: "g (float[4] x, float[4] z) => (float[4] y) { s = Sigmoid(z)  y = Mul(x, s) }"
  - name: an older opset
    unchanged: "g (float[4] x) => (float[4] y) { s = Sigmoid(x)  y = Mul(x, s) }"
