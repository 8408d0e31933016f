version: 1
id: optimizer-defect
kind: target
severity: error
summary: The model is valid, but a graph optimizer that the target runs by default fails on it.
message: "LayerNormFusion fails on a decomposed LayerNorm whose input and scale have different types"
variants:
  rms-norm:
    kind: target
    severity: error
    message: "SimplifiedLayerNormFusion fails on CUDA on a decomposed RMSNorm whose input and scale have different types"
  transpose:
    kind: target
    severity: error
    message: "MatmulTransposeFusion crashes on a {type} MatMul with a transposed batch and unequal ranks"
  relu-clip:
    kind: target
    severity: error
    message: "FuseReluClip fails on a Relu followed by a Clip in {type}"
  outer-weight:
    kind: target
    severity: error
    message: "QDQSelectorActionTransformer fails on a subgraph that dequantizes and multiplies a weight of an outer graph"
  float16-weight:
    kind: target
    severity: error
    message: "QDQSelectorActionTransformer computes zeros for a dequantized float16 weight in a subgraph"
  quantized-concat:
    kind: target
    severity: error
    message: "QDQSelectorActionTransformer fails on a Concat between float16 DequantizeLinear and QuantizeLinear"
  integer-product:
    kind: target
    severity: error
    message: "MatMulIntegerToFloatFusion fails on a MatMulInteger that is scaled in {type}"
  float-bias:
    kind: target
    severity: error
    message: "WeightBiasQuantization overflows when it quantizes the float16 bias of a quantized layer"
  recurrent:
    kind: target
    severity: error
    message: "TensorRT's compiler fails on a float32 recurrent layer whose sequence is cast from a half type"
  integer-inverse:
    kind: target
    severity: error
    message: "DivMulFusion computes (1 / x) * y as y / x, which differs in {type}"
fix: safe
native: optimizer-defect
explanation: |
  Such a model loads with graph optimization off, and fails or computes wrong values with default
  session options. A conversion can create these subgraphs, so the rule also runs on its result.

  | Optimizer | Subgraph | Fix |
  |---|---|---|
  | `LayerNormFusion` | A decomposed LayerNorm with a Cast before it or before its scale, but not both | `Pow(x, 2)` becomes `Mul(x, x)`, which is not fused |
  | `SimplifiedLayerNormFusion` | On CUDA, a decomposed RMSNorm whose input and scale differ in type, counting a Cast on either side, unless they are float16 and float32 | The same |
  | `MatmulTransposeFusion` | A Transpose that moves axis 0 behind the batch axes, then a Cast, then a MatMul whose operands differ in rank. The CPU provider inserts that Cast itself before a float16 MatMul. | A Concat of one input after the Transpose prevents the match |
  | `FuseReluClip` | A Relu, then a Clip with a constant lower bound, in float64 or an integer type | The Relu is merged into the lower bound |
  | `QDQSelectorActionTransformer` | In an If, Loop or Scan, a weight's DequantizeLinear and its MatMul or Gemm, if the weight is in an outer graph or the product is float16 | A Concat of one input after the DequantizeLinear |
  | | A float16 Concat between DequantizeLinear and QuantizeLinear | A Concat of one input after it |
  | `MatMulIntegerToFloatFusion` | A MatMulInteger whose result is cast and scaled in float64 | The Cast's result passes through `Max(x, x)` |
  | `WeightBiasQuantization` | A float16 Conv, ConvTranspose or Gemm between DequantizeLinear and QuantizeLinear, whose bias is not quantized | A Concat of one input before it |
  | TensorRT's Myelin | A forward float32 GRU, LSTM or RNN after a Cast from a half type | The sequence passes through `Max(x, x)` |
  | `DivMulFusion` | An integer `Div(1, x)`, then a Mul | The quotient `q`, which is -1, 0 or 1, becomes `q * Abs(q)` |

  Each fix computes the same values.
tests:
  - name: a LayerNorm with a Cast on one side
    with: {target: ort, opset: 17}
    before: |
      g (float16[1,2] h, float[2] gain, float[2] bias) => (float[1,2] y) {
        two = Constant<value_float = 2.0>()
        eps = Constant<value_float = 0.001>()
        x = Cast<to = 1>(h)
        mean = ReduceMean<axes = [-1]>(x)
        c = Sub(x, mean)
        square = Pow(c, two)
        variance = ReduceMean<axes = [-1]>(square)
        sum = Add(variance, eps)
        deviation = Sqrt(sum)
        n = Div(c, deviation)
        scaled = Mul(n, gain)
        y = Add(scaled, bias)
      }
    after: |
      g (float16[1,2] h, float[2] gain, float[2] bias) => (float[1,2] y) {
        eps = Constant<value_float = 0.001>()
        x = Cast<to = 1>(h)
        mean = ReduceMean<axes = [-1]>(x)
        c = Sub(x, mean)
        square = Mul(c, c)
        variance = ReduceMean<axes = [-1]>(square)
        sum = Add(variance, eps)
        deviation = Sqrt(sum)
        n = Div(c, deviation)
        scaled = Mul(n, gain)
        y = Add(scaled, bias)
      }
  - name: a LayerNorm with a Cast on both sides
    with: {target: ort, opset: 17}
    unchanged: |
      g (float16[1,2] h, float16[2] gain, float16[2] bias) => (float16[1,2] y) {
        two = Constant<value_float = 2.0>()
        eps = Constant<value_float = 0.001>()
        x = Cast<to = 1>(h)
        mean = ReduceMean<axes = [-1]>(x)
        c = Sub(x, mean)
        square = Pow(c, two)
        variance = ReduceMean<axes = [-1]>(square)
        sum = Add(variance, eps)
        deviation = Sqrt(sum)
        n = Div(c, deviation)
        half = Cast<to = 10>(n)
        scaled = Mul(half, gain)
        y = Add(scaled, bias)
      }
  - name: an RMSNorm with a bfloat16 input and a float32 scale
    with: {target: ort-cuda, opset: 17}
    before: |
      g (bfloat16[1,2] h, float[2] gain) => (float[1,2] y) <float two = {2}, float eps = {0.001}> {
        x = Cast<to = 1>(h)
        square = Pow(x, two)
        mean = ReduceMean<axes = [-1]>(square)
        sum = Add(mean, eps)
        root = Sqrt(sum)
        n = Div(x, root)
        y = Mul(n, gain)
      }
    after: |
      g (bfloat16[1,2] h, float[2] gain) => (float[1,2] y) <float eps = {0.001}> {
        x = Cast<to = 1>(h)
        square = Mul(x, x)
        mean = ReduceMean<axes = [-1]>(square)
        sum = Add(mean, eps)
        root = Sqrt(sum)
        n = Div(x, root)
        y = Mul(n, gain)
      }
  - name: a transposed batch and unequal ranks
    with: {target: ort}
    before: |
      g (float16[N,2,4] x, float[4,4] w) => (float[2,N,4] y) {
        t = Transpose<perm = [1, 0, 2]>(x)
        wide = Cast<to = 1>(t)
        y = MatMul(wide, w)
      }
    after: |
      g (float16[N,2,4] x, float[4,4] w) => (float[2,N,4] y) {
        t = Transpose<perm = [1, 0, 2]>(x)
        r = Concat<axis = 0>(t)
        wide = Cast<to = 1>(r)
        y = MatMul(wide, w)
      }
  - name: a transposed batch and equal ranks
    with: {target: ort}
    unchanged: |
      g (float16[N,2,4] x, float[2,4,4] w) => (float[2,N,4] y) {
        t = Transpose<perm = [1, 0, 2]>(x)
        wide = Cast<to = 1>(t)
        y = MatMul(wide, w)
      }
  - name: Relu and Clip in float64
    with: {target: ort}
    before: |
      g (double[2] x) => (double[2] y) <double low = {-1}, double high = {1}> {
        r = Relu(x)
        y = Clip(r, low, high)
      }
    after: |
      g (double[2] x) => (double[2] y) <double zero = {0}, double high = {1}> {
        y = Clip(x, zero, high)
      }
  - name: Relu and Clip in float32
    with: {target: ort}
    unchanged: |
      g (float[2] x) => (float[2] y) <float low = {-1}, float high = {1}> {
        r = Relu(x)
        y = Clip(r, low, high)
      }
  - name: a subgraph dequantizes an outer weight
    with: {target: ort, opset: 21}
    before: |
      g (bool c, float[1,2] x) => (float[1,2] y) <int8[2,2] w = {1, 2, 3, 4}, float s = {0.5}> {
        y = If(c) <then_branch = a () => (float[1,2] p) { d = DequantizeLinear(w, s) p = MatMul(x, d) },
                   else_branch = b () => (float[1,2] n) { n = Neg(x) }>
      }
    after: |
      g (bool c, float[1,2] x) => (float[1,2] y) <int8[2,2] w = {1, 2, 3, 4}, float s = {0.5}> {
        y = If(c) <then_branch = a () => (float[1,2] p) {
                     d = DequantizeLinear(w, s)
                     copy = Concat<axis = 0>(d)
                     p = MatMul(x, copy)
                   }, else_branch = b () => (float[1,2] n) { n = Neg(x) }>
      }
  - name: the outer graph dequantizes it
    with: {target: ort, opset: 21}
    unchanged: |
      g (bool c, float[1,2] x) => (float[1,2] y) <int8[2,2] w = {1, 2, 3, 4}, float s = {0.5}> {
        d = DequantizeLinear(w, s)
        y = If(c) <then_branch = a () => (float[1,2] p) { p = MatMul(x, d) },
                   else_branch = b () => (float[1,2] n) { n = Neg(x) }>
      }
  - name: an integer inverse
    with: {target: ort}
    before: |
      g (int32[2] a, int32[2] b) => (int32[2] y) <int32 one = {1}> {
        q = Div(one, a)
        y = Mul(q, b)
      }
    after: |
      g (int32[2] a, int32[2] b) => (int32[2] y) <int32 one = {1}> {
        q = Div(one, a)
        magnitude = Abs(q)
        copy = Mul(q, magnitude)
        y = Mul(copy, b)
      }
  - name: a float inverse
    with: {target: ort}
    unchanged: |
      g (float[2] a, float[2] b) => (float[2] y) <float one = {1}> {
        q = Div(one, a)
        y = Mul(q, b)
      }
  - name: a quantized Concat in float16
    with: {target: ort, opset: 21}
    before: |
      g (uint8[2] a) => (uint8[4] y) <float16 s = {15360}, float16 t = {16384}> {
        d = DequantizeLinear(a, s)
        c = Concat<axis = 0>(d, d)
        y = QuantizeLinear(c, t)
      }
    after: |
      g (uint8[2] a) => (uint8[4] y) <float16 s = {15360}, float16 t = {16384}> {
        d = DequantizeLinear(a, s)
        c = Concat<axis = 0>(d, d)
        copy = Concat<axis = 0>(c)
        y = QuantizeLinear(copy, t)
      }
  - name: a quantized Concat in float32
    with: {target: ort, opset: 21}
    unchanged: |
      g (uint8[2] a) => (uint8[4] y) <float s = {1}, float t = {2}> {
        d = DequantizeLinear(a, s)
        c = Concat<axis = 0>(d, d)
        y = QuantizeLinear(c, t)
      }
  - name: a widened sequence on TensorRT
    with: {target: tensorrt, opset: 17}
    before: |
      g (bfloat16[2,3,1] x, float[1,1,1] w) => (float[1,2,1] h) {
        wide = Cast<to = 1>(x)
        t = Transpose<perm = [1, 0, 2]>(wide)
        "", h = RNN<hidden_size = 1>(t, w, w)
      }
    after: |
      g (bfloat16[2,3,1] x, float[1,1,1] w) => (float[1,2,1] h) {
        wide = Cast<to = 1>(x)
        t = Transpose<perm = [1, 0, 2]>(wide)
        copy = Max(t, t)
        "", h = RNN<hidden_size = 1>(copy, w, w)
      }
  - name: a sequence that is computed in float32
    with: {target: tensorrt, opset: 17}
    unchanged: |
      g (bfloat16[3,2,1] x, float[1,1,1] w) => (float[1,2,1] h) {
        wide = Cast<to = 1>(x)
        t = Relu(wide)
        "", h = RNN<hidden_size = 1>(t, w, w)
      }
