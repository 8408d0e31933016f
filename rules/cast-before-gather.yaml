version: 1
id: cast-before-gather
kind: lint
severity: warning
summary: A whole weight table is cast, although a Gather reads only some of its rows.
message: "a table of {weight.bytes} is cast from {weight.dtype} to {table.dtype} before a Gather"
explanation: |
  A runtime either converts the whole table in every run, or converts it at load time and keeps the
  copy in memory. Casting the gathered rows gives the same result.

  `--unsafe-fixes` moves the cast after the Gather. That is exact, but slower if the Gather reads
  more rows than the table has. The rule ignores tables of up to 1,024 elements, and those whose
  cast has another consumer, such as the MatMul of a tied output layer.
patterns:
  - match: |
      table = Cast(weight)
      y = Gather(table, indices)
    where: &conditions
      weight: {weight: true, elements: {min: 1025}}
      table: {all-consumers: {op: Gather}}
    rewrite: |
      rows = Gather(weight, indices)
      y = Cast(rows)
  - match: |
      table = CastLike(weight, like)
      y = Gather(table, indices)
    where: *conditions
    rewrite: |
      rows = Gather(weight, indices)
      y = CastLike(rows, like)
tests:
  - name: an embedding
    before: |
      g (int64[4] ids) => (float[4,64] y) <float16[1000,64] weight> {
        table = Cast<to = 1>(weight)
        y = Gather(table, ids)
      }
    after: |
      g (int64[4] ids) => (float[4,64] y) <float16[1000,64] weight> {
        rows = Gather(weight, ids)
        y = Cast<to = 1>(rows)
      }
    message: a table of 128 kB is cast from float16 to float32
  - name: CastLike and another axis
    before: |
      g (int64[4] ids, float like) => (float[64,4] y) <float16[64,1000] weight> {
        table = CastLike(weight, like)
        y = Gather<axis = 1>(table, ids)
      }
    after: |
      g (int64[4] ids, float like) => (float[64,4] y) <float16[64,1000] weight> {
        rows = Gather<axis = 1>(weight, ids)
        y = CastLike(rows, like)
      }
  - name: a MatMul needs the whole table
    unchanged: |
      g (int64[4] ids, float[1,1000] x) => (float[4,64] y, float[1,64] z) <float16[1000,64] weight> {
        table = Cast<to = 1>(weight)
        y = Gather(table, ids)
        z = MatMul(x, table)
      }
  - name: a small table
    unchanged: |
      g (int64[4] ids) => (float[4,64] y) <float16[16,64] weight> {
        table = Cast<to = 1>(weight)
        y = Gather(table, ids)
      }
  - name: the table is an input
    unchanged: |
      g (int64[4] ids, float16[1000,64] x) => (float[4,64] y) {
        table = Cast<to = 1>(x)
        y = Gather(table, ids)
      }
