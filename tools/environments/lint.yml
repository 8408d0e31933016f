# Formatters and linters, pinned so that every machine gives the same verdict.
channels:
  - conda-forge
dependencies:
  - clang-tools 22.1.*
  - clang 22.1.*
  - ruff 0.16.*
  - python 3.12.*
  - pip
  - pip:
      - mypy==2.5.*
      - types-PyYAML
