id: shapes
message: "{op} of {x.shape}: {x.elements} elements, {x.bytes}"
patterns:
  - match: y = Exp(x)
    where: {x: {rank: 3}}
  - match: y = Log(x)
    where: {x: {shape: [dynamic, ..., _, 4]}}
  - match: y = Neg(x)
    where: {x: {not: {shape: [2]}}}
  - match: y = Abs(x)
    where: {x: {bytes: {min: 1KiB, max: 2 kb}}}
tests:
  - name: an inferred rank
    reported: "g (float[2,3] v) => (float[2,1,3] y) <int64[1] a = {1}> { x = Unsqueeze(v, a)  y = Exp(x) }"
    message: "Exp of [2, 1, 3]: 6 elements, 24 B"
  - reported: "g (float[N,3,4] x) => (float[N,3,4] y) { y = Log(x) }"
    message: "Log of [?, 3, 4]: unknown elements"
  - reported: "g (float[N,1,M,4] x) => (float[N,1,M,4] y) { y = Log(x) }"
  - unchanged: "g (float[N,4] x) => (float[N,4] y) { y = Log(x) }"
  - unchanged: "g (float[2,3,4] x) => (float[2,3,4] y) { y = Log(x) }"
  - reported: "g (float[3] x) => (float[3] y) { y = Neg(x) }"
  - name: a dynamic dimension may be 2
    unchanged: "g (float[N] x) => (float[N] y) { y = Neg(x) }"
  - reported: "g (float[256] x) => (float[256] y) { y = Abs(x) }"
  - unchanged: "g (float[255] x) => (float[255] y) { y = Abs(x) }"
  - unchanged: "g (float[501] x) => (float[501] y) { y = Abs(x) }"
