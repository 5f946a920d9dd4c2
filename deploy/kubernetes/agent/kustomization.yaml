apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../settings, secrets.yaml, statefulset.yaml, service.yaml, networkpolicy.yaml]
