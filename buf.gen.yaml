version: v2
inputs:
  - directory: proto
plugins:
  - local: [.ci/tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [.ci/tool, protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative
  - local: [.ci/tool, protoc-gen-grpc-gateway]
    out: gen
    opt: paths=source_relative
  - local: [.ci/tool, protoc-gen-openapiv2]
    out: server/openapi
    strategy: all
    exclude_types: [sideclaw.journal.v1]
    opt:
      - allow_merge=true
      - merge_file_name=sideclaw
      - json_names_for_fields=false
      - disable_default_errors=true
      - openapi_configuration=proto/openapi.yaml
