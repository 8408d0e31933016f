id: attributes
message: found {op}
patterns:
  - match: |
      p = Softmax<axis = @a>(x)
      y = Log(p)
    where: {p: {single-use: true}}
    rewrite: y = LogSoftmax<axis = @a>(x)
  - match: y = LeakyRelu<alpha = @slope>(x)
    rewrite: y = Elu<alpha = @slope>(x)
  - match: y = ThresholdedRelu<alpha = @limit>(x)
    rewrite: y = Shrink<lambd = @limit>(x)
  - match: y = Flatten<axis = 1>(x)
  - match: y = Transpose(x)
    where: {y: {attributes: {perm: [0, 1]}}}
  - match: y = Cast(x)
    where: {y: {attributes: {to: double}}}
  - match: y = Pad(x, _, _, _)
    where: {y: {attributes: {mode: constant}}}
tests:
  - name: a bound attribute
    before: "g (float[2,4] x) => (float[2,4] y) { p = Softmax<axis = 0>(x)  y = Log(p) }"
    after: "g (float[2,4] x) => (float[2,4] y) { y = LogSoftmax<axis = 0>(x) }"
  - name: an inner value that must have one use
    unchanged: "g (float[4] x) => (float[4] y, float[4] p) { p = Softmax(x)  y = Log(p) }"
  - name: a bound default
    before: "g (float[4] x) => (float[4] y) { y = LeakyRelu(x) }"
    after: "g (float[4] x) => (float[4] y) { y = Elu<alpha = 0.01>(x) }"
  - name: a function's attribute stays a reference, under its new name
    before: |
      g (float[4] x) => (float[4] y) { y = local.F<t = 2.0>(x) }
      <domain: "local", opset_import: ["" : 18]>
      F <t> (a) => (b) { b = ThresholdedRelu<alpha : float = @t>(a) }
    after: |
      g (float[4] x) => (float[4] y) { y = local.F<t = 2.0>(x) }
      <domain: "local", opset_import: ["" : 18]>
      F <t> (a) => (b) { b = Shrink<lambd : float = @t>(a) }
  - reported: "g (float[2,4] x) => (float[2,4] y) { y = Flatten(x) }"
  - unchanged: "g (float[2,4] x) => (float[1,8] y) { y = Flatten<axis = 0>(x) }"
  - reported: "g (float[4,4] x) => (float[4,4] y) { y = Transpose<perm = [0, 1]>(x) }"
  - unchanged: "g (float[4,4] x) => (float[4,4] y) { y = Transpose<perm = [1, 0]>(x) }"
  - reported: "g (float[4] x) => (double[4] y) { y = Cast<to = 11>(x) }"
  - unchanged: "g (float[4] x) => (int32[4] y) { y = Cast<to = 6>(x) }"
  - reported: "g (float[4] x, int64[2] p) => (float[N] y) { y = Pad(x, p) }"
  - unchanged: 'g (float[4] x, int64[2] p) => (float[N] y) { y = Pad<mode = "edge">(x, p) }'
