# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: no-constant-concat
summary: A Concat of constants should have been folded before the export.
message: "every input of this Concat is constant"
match: y = Concat(parts...)
where:
  parts: {constant: true}
tests:
  - reported: |
      g () => (int64[3] y) <int64[1] a = {1}, int64[1] b = {2}> {
        y = Concat<axis = 0>(a, b, a)
      }
  - unchanged: |
      g (int64[1] x) => (int64[3] y) <int64[1] a = {1}> {
        y = Concat<axis = 0>(a, a, x)
      }
