# On the hub, with its API open to other pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namePrefix: research-
labels:
  - pairs: {app.kubernetes.io/instance: research}
    includeSelectors: true
resources: [../../agent]
components: [../../remote-api]
configMapGenerator:
  - name: sideclaw-settings
    behavior: merge
    literals:
      - SOCIETY_AI_AGENT_NAME=my-research-agent
