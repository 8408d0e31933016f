# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: log-of-non-positive
summary: The operand of a Log must be proven positive.
message: "Log of a value in {x.range}"
match: y = Log(x)
where:
  x: {not: {range: {min: 1.0e-30}}}
tests:
  - reported: |
      g (float[4] x) => (float[4] y) {
        probability = Sigmoid(x)
        centered = Tanh(x)
        product = Mul(probability, centered)
        y = Log(product)
      }
    message: Log of a value in [-1, 1]
  - unchanged: |
      g (float[4] x) => (float[4] y) <float epsilon = {1e-6}> {
        probability = Sigmoid(x)
        shifted = Add(probability, epsilon)
        y = Log(shifted)
      }
