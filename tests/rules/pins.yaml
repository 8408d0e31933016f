id: pins
message: found {op}
patterns:
  - match: |
      t = Exp(x)
      y = Neg(t)
    pin: {t: float32}
  - match: y = Tanh(x)
    pin: float16
  - match: y = Sin(x)
    pin: bfloat16
tests:
  - name: only the named node
    before: "g (float16[2] x) => (float16[2] y) { t = Exp(x)  y = Neg(t) }"
    after: |
      g (float16[2] x) => (float16[2] y) {
        wide = Cast<to = 1>(x)  t = Exp(wide)  narrow = Cast<to = 10>(t)  y = Neg(narrow)
      }
  - name: float64 is wider than the pin
    unchanged: "g (double[2] x) => (double[2] y) { t = Exp(x)  y = Neg(t) }"
  - name: a narrower type
    before: "g (float[2] x) => (float[2] y) { y = Tanh(x) }"
    after: "g (float[2] x) => (float[2] y) { narrow = Cast<to = 10>(x)  t = Tanh(narrow)  y = Cast<to = 1>(t) }"
  - name: a type that the opset does not allow
    reported: "g (float[2] x) => (float[2] y) { y = Sin(x) }"
    message: cannot compute in bfloat16
