# For examples/generate, which runs buf at the top of the checkout.
version: v2
clean: true
inputs:
  - directory: proto
    paths: [proto/sideclaw/v1]
plugins:
  - local: examples/typescript/node_modules/.bin/protoc-gen-es
    out: examples/typescript/gen
    include_imports: true
    opt: [target=js+dts, import_extension=js]
