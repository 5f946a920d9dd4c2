apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agent
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sideclaw}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: telemetry}]
  egress:
    # Any resolver, since node-local ones are no pod that a selector could name.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # The hub, relays and the model. Private and link-local addresses stay out of the agent's reach.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
      ports: [{port: 443}]
