id: operator-lists
message: "{op} is banned"
patterns:
  - match: y = _(x)
    where: {y: {op: [STFT, LSTM]}}
  - match: y = _(x)
    where: {x: {dtype: float16}, y: {op: [Transpose, Tile]}}
    rewrite: |
      wide = Cast<to = 1>(x)
      result = _(wide)
      y = CastLike(result, x)
  - match: y = _(a, b)
    where: {y: {op: [Sum]}}
    rewrite: y = Add(a, b)
tests:
  - name: a node with several inputs
    reported: "g (float[1,8,1] x, int64 n) => (float[1,?,?,2] y) { y = STFT(x, n, \"\", n) }"
    message: STFT is banned
  - name: a node without its first output
    reported: |
      g (float[1,1,1] x, float[1,4,1] w) => (float[1,1,1] h) { "", h = LSTM<hidden_size = 1>(x, w, w) }
    message: LSTM is banned
  - name: a rewrite to the same operator keeps the other inputs
    before: "g (float16[2] x, int64[1] n) => (float16[N] y) { y = Tile(x, n) }"
    after: |
      g (float16[2] x, int64[1] n) => (float16[N] y) {
        wide = Cast<to = 1>(x)  tiled = Tile(wide, n)  y = CastLike(tiled, x)
      }
  - name: a rewrite drops no input
    reported: "g (float[2] a, float[2] b) => (float[2] y) { y = Sum(a, b, b) }"
    message: Sum has 3 inputs, but 'match' names only 2
