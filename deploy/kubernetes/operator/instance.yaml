apiVersion: openclaw.rocks/v1alpha1
kind: OpenClawInstance
metadata:
  name: agent
spec:
  image: {tag: "2026.9.6"}
  config:
    configMapRef: {name: openclaw-settings, key: openclaw.json}
  envFrom:
    - secretRef: {name: openclaw-secrets}
  env:
    # Named here, it takes the place of the token that the operator would make.
    - name: OPENCLAW_GATEWAY_TOKEN
      valueFrom:
        secretKeyRef: {name: openclaw-secrets, key: OPENCLAW_GATEWAY_TOKEN}
  resources:
    requests: {cpu: 250m, memory: 1536Mi}
    limits: {memory: 3Gi}
  # The operator's default would show sideclaw's process to the agent's shell.
  shareProcessNamespace: false

  initContainers:
    - name: skill
      image: sideclaw
      args: [init, --skill-dir, /opt/sideclaw-skills]
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 64Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: skills, mountPath: /opt/sideclaw-skills}
  extraVolumes:
    - name: skills
      emptyDir: {}
  extraVolumeMounts:
    - {name: skills, mountPath: /opt/sideclaw-skills, readOnly: true}

  # An ordinary container, stopped together with OpenClaw. Its 25 s fit the operator's fixed 30 s.
  sidecars:
    - name: sideclaw
      image: sideclaw
      args: [serve]
      envFrom:
        - configMapRef: {name: sideclaw-settings}
      env:
        - {name: GOMEMLIMIT, value: 1GiB}
      ports:
        - {name: telemetry, containerPort: 9464}
      startupProbe:
        httpGet: {path: /healthz, port: telemetry}
        periodSeconds: 1
        failureThreshold: 120
      livenessProbe:
        httpGet: {path: /healthz, port: telemetry}
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: /readyz, port: telemetry}
        timeoutSeconds: 5
      resources:
        requests: {cpu: 10m, memory: 64Mi}
        limits: {memory: 1280Mi}
      securityContext:
        runAsUser: 65532
        runAsGroup: 65532
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: journal, mountPath: /var/lib/sideclaw}
        - {name: sideclaw-secrets, mountPath: /etc/sideclaw/secrets, readOnly: true}
        - {name: gateway-token, mountPath: /etc/sideclaw/gateway, readOnly: true}
  sidecarVolumes:
    - name: journal
      persistentVolumeClaim: {claimName: agent-journal}
    - name: sideclaw-secrets
      secret: {secretName: sideclaw-secrets, defaultMode: 0440}
    - name: gateway-token
      secret:
        secretName: openclaw-secrets
        defaultMode: 0440
        items: [{key: OPENCLAW_GATEWAY_TOKEN, path: token}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: agent-journal
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 4Gi}}
