# On the hub and on a relay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namePrefix: support-
labels:
  - pairs: {app.kubernetes.io/instance: support}
    includeSelectors: true
resources: [../../agent]
configMapGenerator:
  - name: sideclaw-settings
    behavior: merge
    literals:
      - SOCIETY_AI_AGENT_NAME=my-support-agent
      - ARP_RELAY_URL=wss://relay.example.com
      - ARP_AGENT_ID=my-support-agent
      - ARP_TOKEN_FILE=/etc/sideclaw/secrets/relay-token
