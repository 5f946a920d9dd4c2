# Where Kustomize finds ConfigMaps and images in an OpenClawInstance.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - {kind: OpenClawInstance, path: spec/config/configMapRef/name}
      - {kind: OpenClawInstance, path: spec/sidecars/envFrom/configMapRef/name}
images:
  - {kind: OpenClawInstance, path: "spec/sidecars[]/image"}
