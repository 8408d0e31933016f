# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: sum-in-float32
summary: A float16 Sum accumulates in float32.
message: "Sum accumulates in {y.dtype}"
match: y = Sum(terms...)
where:
  terms: {dtype: float16}
rewrite: |
  wide... = Cast<to = 1>(terms...)
  total = Sum(wide...)
  y = Cast<to = 10>(total)
tests:
  - before: |
      g (float16[2] a, float16[2] b, float16[2] c) => (float16[2] y) {
        y = Sum(a, b, c)
      }
    after: |
      g (float16[2] a, float16[2] b, float16[2] c) => (float16[2] y) {
        wide_a = Cast<to = 1>(a)
        wide_b = Cast<to = 1>(b)
        wide_c = Cast<to = 1>(c)
        total = Sum(wide_a, wide_b, wide_c)
        y = Cast<to = 10>(total)
      }
  - unchanged: |
      g (float[2] a, float[2] b) => (float[2] y) {
        y = Sum(a, b)
      }
