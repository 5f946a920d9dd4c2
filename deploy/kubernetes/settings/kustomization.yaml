# An edit changes a ConfigMap's name, and so restarts the pod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: sideclaw-settings
    envs: [sideclaw.env]
  - name: openclaw-settings
    files: [openclaw.json]
