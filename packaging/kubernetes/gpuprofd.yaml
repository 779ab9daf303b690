# gpuprofd on every node. docs/install.md tells how to make the image and the Secret.
apiVersion: v1
kind: Namespace
metadata:
  name: gpuprof
  labels:
    # For hostPID and the capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata: {name: gpuprofd, namespace: gpuprof}
data:
  gpuprofd.toml: |
    [tcp]
    enabled = true
    certificate = "gpuprofd.gpuprof.svc.crt"
    key = "gpuprofd.gpuprof.svc.key"

    [[client]]
    name = "admin"
    user = "root"
    inject = true
---
apiVersion: v1
kind: Service
metadata: {name: gpuprofd, namespace: gpuprof}
spec:
  # Headless: its name has an address for each daemon.
  clusterIP: None
  selector: {app.kubernetes.io/part-of: gpuprof}
  ports:
    - {name: grpc, port: 1779}
---
# Only NVIDIA's runtime adds NVML and the devices to a pod, and it need not be a node's default.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: gpuprof-nvidia}
handler: nvidia
---
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: gpuprofd, namespace: gpuprof}
    spec:
      selector:
        matchLabels: {app.kubernetes.io/name: gpuprofd}
      template:
        metadata:
          labels: {app.kubernetes.io/name: gpuprofd, app.kubernetes.io/part-of: gpuprof}
        spec: &pod
          hostPID: true
          automountServiceAccountToken: false
          nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions: [{key: nvidia.com/gpu.present, operator: NotIn, values: ["true"]}]
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists}
          containers:
            - name: gpuprofd
              image: gpuprof:0.1.0
              ports:
                - {name: grpc, containerPort: 1779}
              readinessProbe:
                tcpSocket: {port: grpc}
              # No CPU limit: a sampler that is throttled in a sample keeps the job's thread stopped.
              resources:
                requests: {cpu: 10m, memory: 64Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                # The default profile allows ptrace only among processes under that profile.
                appArmorProfile: {type: Unconfined}
                # Those of the systemd unit.
                capabilities:
                  drop: [ALL]
                  add: [SYS_PTRACE, BPF, PERFMON, DAC_OVERRIDE, CHECKPOINT_RESTORE, SYS_NICE, SETUID, SETGID, KILL]
              volumeMounts:
                - {name: configuration, mountPath: /etc/gpuprof, readOnly: true}
                - {name: store, mountPath: /var/lib/gpuprofd}
                - {name: run, mountPath: /run}
          volumes:
            - name: configuration
              projected:
                defaultMode: 0400
                sources:
                  - configMap: {name: gpuprofd}
                  - secret: {name: gpuprofd}
            - {name: store, emptyDir: {}}
            - {name: run, emptyDir: {}}
  # The same pod, on the nodes with GPUs.
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: gpuprofd-nvidia, namespace: gpuprof}
    spec:
      selector:
        matchLabels: {app.kubernetes.io/name: gpuprofd-nvidia}
      template:
        metadata:
          labels: {app.kubernetes.io/name: gpuprofd-nvidia, app.kubernetes.io/part-of: gpuprof}
        spec:
          <<: *pod
          runtimeClassName: gpuprof-nvidia
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
