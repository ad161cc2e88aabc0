# One tensord on each node. It serves the models in the node's /var/lib/tensord/models to pods that
# mount /run/tensord, and through the Service to those that have the token:
#   kubectl create secret generic tensord --from-literal=token="$(openssl rand -hex 32)"
# An edit of the ConfigMap is applied without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tensord
data:
  tensord.yaml: |
    listen:
      http: 0.0.0.0:8000
      socket: /run/tensord/tensord.sock
      token_file: /etc/tensord-secret/token
    cache:
      dir: /var/cache/tensord
    models:
      digits:
        path: /usr/share/tensord/examples/digits/digits.json
      # classifier: {path: /models/resnet18.onnx}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tensord
spec:
  selector:
    matchLabels: {app: tensord}
  template:
    metadata:
      labels: {app: tensord}
    spec:
      automountServiceAccountToken: false
      # The node's folders are made for root.
      initContainers:
        - name: own-folders
          image: tensord
          imagePullPolicy: IfNotPresent
          command: [chown, "10001:10001", /var/cache/tensord, /var/lib/tensord, /run/tensord]
          securityContext: {runAsUser: 0}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/tensord}
            - {name: state, mountPath: /var/lib/tensord}
            - {name: socket, mountPath: /run/tensord}
      containers:
        - name: tensord
          image: tensord
          imagePullPolicy: IfNotPresent
          args: [--config, /etc/tensord/tensord.yaml, --state-dir, /var/lib/tensord]
          ports:
            - {name: http, containerPort: 8000}
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/tensord, readOnly: true}
            - {name: secret, mountPath: /etc/tensord-secret, readOnly: true}
            - {name: models, mountPath: /models, readOnly: true}
            - {name: cache, mountPath: /var/cache/tensord}
            - {name: state, mountPath: /var/lib/tensord}
            - {name: socket, mountPath: /run/tensord}
      volumes:
        - {name: config, configMap: {name: tensord}}
        - {name: secret, secret: {secretName: tensord}}
        - {name: models, hostPath: {path: /var/lib/tensord/models, type: DirectoryOrCreate}}
        - {name: cache, hostPath: {path: /var/cache/tensord, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/tensord/state, type: DirectoryOrCreate}}
        - {name: socket, hostPath: {path: /run/tensord, type: DirectoryOrCreate}}
---
apiVersion: v1
kind: Service
metadata:
  name: tensord
spec:
  selector: {app: tensord}
  internalTrafficPolicy: Local
  ports:
    - {name: http, port: 8000, targetPort: http}
