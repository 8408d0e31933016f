# The exporters that `./dev exports` makes real models with.
channels:
  - conda-forge
dependencies:
  - python 3.13.*
  # PyPI's torch wheel brings gigabytes of CUDA libraries.
  - pytorch-cpu 2.14.*
  - pip
  - pip:
      - mobius-onnx==0.1.0
      - onnxscript==0.7.*
      - transformers==5.27.*
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - ml_dtypes>=0.7,<1
