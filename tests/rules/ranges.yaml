id: ranges
message: "{op} of {x.range}"
match: y = _(x)
where:
  x: {range: {min: 0}}
  y: {op: [Abs, Relu]}
rewrite: y = Identity(x)
tests:
  - name: each match sees the ranges of the model before the rewrite
    before: |
      g (float[2] v) => (float[2] y) {
        a = Abs(v)  b = Relu(a)  c = Abs(b)  d = Neg(c)  y = Relu(d)
      }
    after: "g (float[2] v) => (float[2] y) { a = Abs(v)  d = Neg(a)  y = Relu(d) }"
    message: Relu of [0,
