# yaml-language-server: $schema=../../schemas/rule.schema.json
version: 1
id: fuse-layer-norm
summary: A decomposed layer normalization becomes one LayerNormalization.
message: "a layer normalization is decomposed"
patterns:
  # From opset 18 on, `axes` is an input.
  - match: |
      mean = ReduceMean<keepdims = 1>(x, axes)
      centered = Sub(x, mean)
      squared = Pow(centered, two)
      variance = ReduceMean<keepdims = 1>(squared, variance_axes)
      shifted = Add(variance, epsilon)
      deviation = Sqrt(shifted)
      normalized = Div(centered, deviation)
      scaled = Mul(normalized, gain)
      y = Add(scaled, bias)
    where:
      axes: {value: -1}
      variance_axes: {value: -1}
      two: &two {value: 2, rank: 0}
      epsilon: &scalar {constant: true, rank: 0}
      gain: &vector {rank: 1}
      bias: *vector
    rewrite: &fused y = LayerNormalization<axis = -1, epsilon = @epsilon>(x, gain, bias)
  # Opset 17 is the first with LayerNormalization; `--opset 17` raises an older model.
  - match: |
      mean = ReduceMean<keepdims = 1, axes = [-1]>(x)
      centered = Sub(x, mean)
      squared = Pow(centered, two)
      variance = ReduceMean<keepdims = 1, axes = [-1]>(squared)
      shifted = Add(variance, epsilon)
      deviation = Sqrt(shifted)
      normalized = Div(centered, deviation)
      scaled = Mul(normalized, gain)
      y = Add(scaled, bias)
    where: {opset: 17, two: *two, epsilon: *scalar, gain: *vector, bias: *vector}
    rewrite: *fused
tests:
  - before: |
      g (float[3,2] x) => (float[3,2] y) <int64[1] axes = {-1}, float two = {2},
          float epsilon = {0.001}, float[2] gain = {1, 2}, float[2] bias = {3, 4}> {
        mean = ReduceMean(x, axes)
        centered = Sub(x, mean)
        squared = Pow(centered, two)
        variance = ReduceMean(squared, axes)
        shifted = Add(variance, epsilon)
        deviation = Sqrt(shifted)
        normalized = Div(centered, deviation)
        scaled = Mul(gain, normalized)
        y = Add(scaled, bias)
      }
    after: |
      g (float[3,2] x) => (float[3,2] y) <float[2] gain = {1, 2}, float[2] bias = {3, 4}> {
        y = LayerNormalization<axis = -1, epsilon = 0.001>(x, gain, bias)
      }
  - name: another axis
    unchanged: |
      g (float[3,2] x) => (float[3,2] y) <int64[1] axes = {0}, float two = {2},
          float epsilon = {0.001}, float[2] gain = {1, 2}, float[2] bias = {3, 4}> {
        mean = ReduceMean(x, axes)
        centered = Sub(x, mean)
        squared = Pow(centered, two)
        variance = ReduceMean(squared, axes)
        shifted = Add(variance, epsilon)
        deviation = Sqrt(shifted)
        normalized = Div(centered, deviation)
        scaled = Mul(gain, normalized)
        y = Add(scaled, bias)
      }
