- id: keyvet
  name: keyvet
  description: Vet the files of tests that changed.
  entry: keyvet audit --check --max-mutants 0
  language: python
  types: [python]
  files: (^|/)(test_[^/]*|[^/]*_test)\.py$
  require_serial: true
