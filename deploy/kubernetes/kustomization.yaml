# One agent. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sideclaw
resources: [namespace, agent]
images:
  # Where you pushed the image.
  - name: sideclaw
    newName: registry.example.com/sideclaw
    newTag: dev
