# You create these two with kubectl. They are named here only so that an overlay's
# namePrefix reaches the pod's references to them, and are left out of the output.
apiVersion: v1
kind: Secret
metadata:
  name: sideclaw-secrets
  annotations: {config.kubernetes.io/local-config: "true"}
---
apiVersion: v1
kind: Secret
metadata:
  name: openclaw-secrets
  annotations: {config.kubernetes.io/local-config: "true"}
