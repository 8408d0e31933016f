version: 1
id: kernel-defect
kind: target
severity: error
summary: The model is valid and loads, but a kernel of the target returns wrong values.
message: "CUDA's float16 tanh Gelu does not write the last of an odd number of elements"
variants:
  infinity:
    kind: hazard
    severity: warning
    message: "CUDA's {type} {op} returns a finite number for a row of {infinity}, so the test for infinity after it fails"
  attention:
    kind: hazard
    severity: warning
    message: "CUDA's float64 Attention gives NaN instead of zeros for a fully masked row"
fix: safe
native: kernel-defect
explanation: |
  | Kernel of ONNX Runtime's CUDA provider | Reported if | Fix |
  |---|---|---|
  | Gelu with the tanh approximation, `FastGelu`, and the decomposed form that is fused into it. In float16 it computes pairs of elements. | Every static dimension is odd | It runs in float32 |
  | ReduceMax and ReduceMin in float32 and float64. They start from the largest finite number instead of infinity. | The input may be infinite, and the result is compared with an infinity or passed to IsInf. Decomposed attention detects a fully masked row in this way, and then gives NaN. | A Where restores the infinity |
  | Attention in float64, whose function body holds such a ReduceMax | It has a mask or key lengths | None. Use float32, or leave one key of each row unmasked. |

  The default target `ort` reports none of them in the input, because the CPU provider computes them
  correctly. It repairs those that a conversion or another fix creates.
tests:
  - name: a Gelu of an odd number of elements
    with: {target: ort-cuda, opset: 20}
    before: |
      g (float16[N,3] x) => (float16[N,3] y) {
        y = Gelu<approximate = "tanh">(x)
      }
    after: |
      g (float16[N,3] x) => (float16[N,3] y) {
        wide = Cast<to = 1>(x)
        g = Gelu<approximate = "tanh">(wide)
        y = Cast<to = 10>(g)
      }
  - name: one even dimension
    with: {target: ort-cuda, opset: 20}
    unchanged: |
      g (float16[2,3] x) => (float16[2,3] y) {
        y = Gelu<approximate = "tanh">(x)
      }
  - name: the exact Gelu
    with: {target: ort-cuda, opset: 20}
    unchanged: |
      g (float16[3] x) => (float16[3] y) {
        y = Gelu(x)
      }
  - name: a target that the CPU provider satisfies
    with: {target: ort, opset: 20}
    unchanged: |
      g (float16[3] x) => (float16[3] y) {
        y = Gelu<approximate = "tanh">(x)
      }
  - name: a test for a fully masked row
    with: {target: ort-cuda, opset: 17}
    before: |
      g (float[2,4] bias) => (bool[2,1] y) <float infinity = {-inf}> {
        peak = ReduceMax<axes = [-1]>(bias)
        y = Equal(peak, infinity)
      }
    after: |
      g (float[2,4] bias) => (bool[2,1] y) <float infinity = {-inf}, float limit = {-inf}> {
        peak = ReduceMax<axes = [-1]>(bias)
        is_masked = Equal(bias, limit)
        flags = Cast<to = 1>(is_masked)
        all = ReduceMin<axes = [-1]>(flags)
        is_empty = Cast<to = 9>(all)
        restored = Where(is_empty, limit, peak)
        y = Equal(restored, infinity)
      }
  - name: a finite input
    with: {target: ort-cuda, opset: 17}
    unchanged: |
      g (float[2,4] x) => (bool[2,1] y) <float infinity = {-inf}> {
        bias = Sigmoid(x)
        peak = ReduceMax<axes = [-1]>(bias)
        y = Equal(peak, infinity)
      }
  - name: a logarithm of zero, at an opset without a repair
    with: {target: ort-cuda, opset: 10}
    reported: |
      g (float[2,4] x) => (bool[2,1] y) {
        p = Sigmoid(x)
        bias = Log(p)
        peak = ReduceMax<axes = [-1]>(bias)
        y = IsInf(peak)
      }
  - name: a maximum that is only subtracted
    with: {target: ort-cuda, opset: 17}
    unchanged: |
      g (float[2,4] x) => (float[2,4] y) {
        peak = ReduceMax<axes = [-1]>(x)
        y = Sub(x, peak)
      }
  - name: a masked Attention in float64
    with: {target: ort-cuda, opset: 23}
    reported: |
      g (double[1,1,2,8] q, bool[2,2] mask) => (double[1,1,2,8] y) {
        y = Attention(q, q, q, mask)
      }
  - name: a masked Attention in float32
    with: {target: ort-cuda, opset: 23}
    unchanged: |
      g (float[1,1,2,8] q, bool[2,2] mask) => (float[1,1,2,8] y) {
        y = Attention(q, q, q, mask)
      }
