version: v2
modules:
  - path: proto
  # Imported definitions, printed by .ci/generate so that buf's registry is not needed.
  - path: .cache/protodeps
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore:
    - .cache/protodeps
breaking:
  use:
    - FILE
  ignore:
    - .cache/protodeps
