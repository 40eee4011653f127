# Runs the agent on every node. Set the image and the collector's address first.
apiVersion: v1
kind: Namespace
metadata:
  name: rprof
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rprof-agent
  namespace: rprof
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rprof-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rprof-agent
    spec:
      # To see every process, and the kubelet's files through /proc/1/root.
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: rprof:latest
          # Without the last two, the agent's own samples are sent too.
          args: ["agent", "--otlp", "--exclude-namespace", "rprof"]
          env:
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: http://collector.example.com:4318
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: host.name=$(NODE),k8s.node.name=$(NODE)
          securityContext:
            # The usual seccomp and AppArmor profiles refuse eBPF and other containers' files.
            privileged: true
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 512Mi
          volumeMounts:
            - name: state
              mountPath: /var/lib/rprof
      volumes:
        # The spool outlasts the pod, and is apart from that of an agent installed on the node.
        - name: state
          hostPath:
            path: /var/lib/rprof-pod
            type: DirectoryOrCreate
