# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: small-matmul
summary: A MatMul of rank 4 whose inner dimension is too small to fill our device's tiles.
message: "MatMul contracts the last axis of {a.shape}, which is shorter than 64"
match: y = MatMul(a, b)
where:
  a: {rank: 4, shape: [..., {max: 63}]}
tests:
  - name: the shape is inferred through a dynamic Reshape
    reported: |
      g (float[B,S,24] x, float[8,8] w) => (float[B,S,3,8] y) <int64[2] heads = {3, 8}> {
        outer = Shape<end = 2>(x)
        shape = Concat<axis = 0>(outer, heads)
        a = Reshape(x, shape)
        y = MatMul(a, w)
      }
    message: "[?, ?, 3, 8]"
  - name: a dynamic dimension is not known to be small
    unchanged: |
      g (float[1,2,3,K] a, float[K,8] w) => (float[1,2,3,8] y) {
        y = MatMul(a, w)
      }
