apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agent
spec:
  # A second replica would fight the first for the same name. See ../several-agents.
  replicas: 1
  serviceName: agent
  selector:
    matchLabels: {app.kubernetes.io/name: sideclaw}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sideclaw}
      annotations: {kubectl.kubernetes.io/default-container: sideclaw}
    spec:
      # OpenClaw stops first, and takes up to 330 s to finish its turns. Then sideclaw takes up to 25 s.
      terminationGracePeriodSeconds: 360
      # The agent has a shell. It gets no way to the cluster's Secrets, nor to sideclaw's through /proc.
      automountServiceAccountToken: false
      shareProcessNamespace: false
      # A Service named openclaw-gateway would otherwise set OPENCLAW_GATEWAY_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000 # "node" in OpenClaw's image
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each start would open every private file to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}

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

        - name: sideclaw
          image: sideclaw
          restartPolicy: Always # a native sidecar: up before OpenClaw, and down after it
          args: [serve]
          envFrom:
            - configMapRef: {name: sideclaw-settings}
          env:
            - {name: GOMEMLIMIT, value: 1GiB}
          ports:
            - {name: telemetry, containerPort: 9464}
          # No probe depends on the gateway, the hub or a relay.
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
            limits: {memory: 1280Mi} # fits every queue when full
          securityContext:
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # No subPath: the kubelet would stop updating a rotated Secret.
          volumeMounts:
            - {name: journal, mountPath: /var/lib/sideclaw}
            - {name: sideclaw-secrets, mountPath: /etc/sideclaw/secrets, readOnly: true}
            - {name: gateway-token, mountPath: /etc/sideclaw/gateway, readOnly: true}

      containers:
        - name: openclaw
          image: ghcr.io/openclaw/openclaw:2026.9.6
          args: [openclaw, gateway, run]
          # OpenClaw refuses secret files that are links, as those of a Secret volume are.
          envFrom:
            - secretRef: {name: openclaw-secrets}
          env:
            - {name: HOME, value: /home/node}
            - {name: TMPDIR, value: /tmp}
            - {name: OPENCLAW_STATE_DIR, value: /home/node/.openclaw}
            - {name: OPENCLAW_CONFIG_PATH, value: /etc/openclaw/openclaw.json}
            - {name: OPENCLAW_CONFIG_READONLY, value: "1"}
            - {name: OPENCLAW_NO_RESPAWN, value: "1"}
            - {name: OPENCLAW_NO_AUTO_UPDATE, value: "1"}
            - {name: OPENCLAW_DISABLE_BONJOUR, value: "1"}
            - {name: SOCIETY_AI_API_PORT, value: "19791"} # for the skill's scripts
          # The gateway listens on loopback, where the kubelet's own HTTP probes cannot reach.
          startupProbe:
            exec: {command: [curl, -fsS, "http://127.0.0.1:18789/startupz"]}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec: {command: [curl, -fsS, "http://127.0.0.1:18789/healthz"]}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            exec: {command: [curl, -fsS, "http://127.0.0.1:18789/startupz"]}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 1536Mi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/node}
            - {name: tmp, mountPath: /tmp}
            - {name: skills, mountPath: /opt/sideclaw-skills, readOnly: true}
            # subPath gives the plain file that OpenClaw asks for.
            - {name: openclaw-settings, mountPath: /etc/openclaw/openclaw.json, subPath: openclaw.json, readOnly: true}

      volumes:
        - name: sideclaw-secrets
          secret: {secretName: sideclaw-secrets, defaultMode: 0440}
        - name: gateway-token
          secret:
            secretName: openclaw-secrets
            defaultMode: 0440
            items: [{key: OPENCLAW_GATEWAY_TOKEN, path: token}]
        - name: openclaw-settings
          configMap: {name: openclaw-settings}
        - name: skills
          emptyDir: {}
        - name: tmp
          emptyDir: {}

  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
    - metadata: {name: journal}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 4Gi}}
