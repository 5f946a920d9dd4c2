# Opens the API to labelled pods of the same namespace, which need a token.
# Add the key api-secret to the Secret sideclaw-secrets first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: sideclaw-settings
    behavior: merge
    literals:
      - SIDECLAW_API_HOST=0.0.0.0
      - SIDECLAW_API_SECRET_FILE=/etc/sideclaw/secrets/api-secret
patches:
  - target: {kind: Service, name: agent}
    patch: |
      - op: add
        path: /spec/ports/-
        value: {name: api, port: 19791}
  - target: {kind: NetworkPolicy, name: agent}
    patch: |
      - op: add
        path: /spec/ingress/-
        value:
          from:
            - podSelector:
                matchExpressions: [{key: sideclaw-client, operator: In, values: ["true"]}]
          ports: [{port: 19791}]
