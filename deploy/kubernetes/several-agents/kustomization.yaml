# A StatefulSet for each agent, with its own name, Secrets and volumes. Copy a folder to add one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sideclaw
resources: [../namespace, research, support]
images:
  - name: sideclaw
    newName: registry.example.com/sideclaw
    newTag: dev
