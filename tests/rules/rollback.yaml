id: rollback
message: found {op}
patterns:
  - match: y = Relu(x)
    rewrite: y = Cast<to = 10>(x)
  - match: y = Tanh(x)
    rewrite: y = Gelu(x)
  - match: y = Abs(x)
    rewrite: y = ReduceMean<axes = [0]>(x)
  - match: y = Neg(x)
    rewrite: y = Softsign(x)
  - match: y = Dropout(x)
    rewrite: y = Identity(x)
  - match: y = Conv(x, w)
    where: {y: {supported: false}}
tests:
  - reported: "g (float[4] x) => (float[4] y) { y = Relu(x) }"
    message: "'y' would be float16, but its users need float32"
  - reported: "g (float[4] x) => (float[4] y) { y = Tanh(x) }"
    message: opset 18 has no Gelu
  - reported: "g (float[4] x) => (float[4] y) { y = Abs(x) }"
    message: "Unrecognized attribute: axes"
  - with: {target: ort-cpu, opset: 22}
    reported: "g (double[4] x) => (double[4] y) { y = Neg(x) }"
    message: ort-cpu cannot run Softsign(float64)
  - reported: "g (float[4] x) => (float[4] y, bool[4] mask) { y, mask = Dropout(x) }"
    message: the result 'mask' is still needed
  - with: {target: ort-cpu}
    reported: &conv "g (double[1,1,4] x, double[1,1,1] w) => (double[1,1,4] y) { y = Conv(x, w) }"
  - unchanged: *conv
