# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: no-int64-inputs
severity: error
summary: No input of the model may be int64.
message: "input '{x.name}' is {x.dtype}, but our bindings pass int32"
match: x
where:
  x: {graph-input: true, dtype: int64}
tests:
  - reported: |
      g (int64[4] ids, float[9] table) => (float[4] y) {
        y = Gather(table, ids)
      }
    message: input 'ids' is int64
  - name: a weight and a result may be int64
    unchanged: |
      g (float[2,2] x) => (int64[1] y) <int64[1] first = {0}> {
        shape = Shape(x)
        y = Gather(shape, first)
      }
