id: neighbors
message: found {op}
patterns:
  - match: y = Exp(x)
    where: {y: {all-consumers: {op: Softmax, attributes: {axis: 0}}}}
  - match: y = Log(x)
    where: {y: {any-consumer: {any-consumer: {graph-output: true, op: Neg}}}}
  - match: y = Sum(...)
    where: {y: {any-input: {constant: true}, not: {all-inputs: {constant: true}}}}
tests:
  - reported: "g (float[2] x) => (float[2] y) { e = Exp(x)  y = Softmax<axis = 0>(e) }"
  - name: a graph output is a consumer
    unchanged: "g (float[2] x) => (float[2] y, float[2] e) { e = Exp(x)  y = Softmax<axis = 0>(e) }"
  - name: no consumer
    unchanged: "g (float[2] x) => (float[2] y) { e = Exp(x)  y = Neg(x) }"
  - reported: "g (float[2] x) => (float[2] y) { a = Log(x)  b = Abs(a)  y = Neg(b) }"
  - unchanged: "g (float[2] x) => (float[2] y) { a = Log(x)  b = Abs(a)  c = Neg(b)  y = Abs(c) }"
  - reported: "g (float x) => (float y) <float c = {1}> { y = Sum(x, x, c) }"
  - unchanged: "g (float x) => (float y) { y = Sum(x, x) }"
  - unchanged: "g () => (float y) <float c = {1}> { y = Sum(c, c) }"
