# For `./dev targets`. TensorRT for RTX has a proprietary licence: nothing of it is shipped.
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pip
  - pip:
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - onnxruntime-ep-webgpu==0.6.0
      - tensorrt-rtx-cu13-bindings==1.7.1.116
      - tensorrt-rtx-cu13-libs==1.7.1.116
      - ml_dtypes>=0.7,<1
