# One agent under the OpenClaw operator, which must be installed already.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sideclaw
resources: [../namespace, ../settings, instance.yaml]
configurations: [references.yaml]
images:
  - name: sideclaw
    newName: registry.example.com/sideclaw
    newTag: dev
