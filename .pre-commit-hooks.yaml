# The hooks are serial because one process checks its files in parallel, and starts only once.
- id: onnx-dtypefix
  name: onnx-dtypefix check
  description: Fail on wrong element types in ONNX models.
  entry: onnx-dtypefix check
  language: python
  files: (?i)\.onnx$
  require_serial: true

- id: onnx-dtypefix-fix
  name: onnx-dtypefix fix
  description: Repair wrong element types in ONNX models, in place.
  entry: onnx-dtypefix fix --in-place
  language: python
  files: (?i)\.onnx$
  require_serial: true

- id: onnx-dtypefix-system
  name: onnx-dtypefix check
  description: Fail on wrong element types in ONNX models, with the onnx-dtypefix on PATH.
  entry: onnx-dtypefix check
  language: system
  files: (?i)\.onnx$
  require_serial: true

- id: onnx-dtypefix-fix-system
  name: onnx-dtypefix fix
  description: Repair wrong element types in ONNX models, with the onnx-dtypefix on PATH.
  entry: onnx-dtypefix fix --in-place
  language: system
  files: (?i)\.onnx$
  require_serial: true
