# The peers that the benchmarks compare with, and the exporter of their models.
channels:
  - conda-forge
dependencies:
  - python 3.13.*
  # PyPI's torch wheel brings gigabytes of CUDA libraries.
  - pytorch-cpu 2.14.*
  - pip
  - pip:
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - ml_dtypes>=0.7,<1
      - huggingface_hub
      - transformers==5.27.*
      # For its sample photographs.
      - scikit-image==0.26.*
      - onnxconverter-common==1.16.0
      - nvidia-modelopt==0.49.0
      # What ModelOpt's `onnx` extra needs, but its GPU packages.
      - cppimport
      - lief
      - onnx-graphsurgeon==0.6.*
      - onnxscript==0.7.*
      - onnxslim
      - polygraphy
      - onnx-doctor==0.2.0
