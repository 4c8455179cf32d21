# docs/kubernetes.md explains the choices. A wrong or unknown key fails the install.

nameOverride: ""
fullnameOverride: ""

image:
  # Goes before image.repository and browser.image.repository.
  registry: ""
  repository: slowlane
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For every pod, such as [{name: my-registry}].
imagePullSecrets: []

# Each of these is generated at the first install unless you give it, and then kept.
secrets:
  # The admin's token.
  token: ""
  # Encrypts saved login states.
  secretKey: ""
  # For the bundled Redis.
  redisPassword: ""
  # A Secret of your own instead, with the keys token, secret-key and, for the bundled
  # Redis, redis-password. Use it with tools that only render the chart, such as Argo CD.
  existingSecret: ""

# For the API and the workers alike.
farm:
  # The address in links. By default the Ingress's, or else that of each request.
  publicURL: ""
  maxTTL: 4h
  maxCPURate: 6
  queueLimit: 1000
  queueTimeout: 10m
  # Private ranges and hosts that pages may reach, such as 10.20.0.0/16 or "*.staging.svc.cluster.local".
  allowNet: []
  # PEM of certificate authorities that all pages trust, beside Chrome's. Give it with --set-file farm.siteCA=ca.pem.
  siteCA: ""
  # How long calls and measurements may go on after a pod is told to stop.
  drainSeconds: 20
  logLevel: info
  logFormat: json
  # Any other SLOWLANE_* variable, and volumes such as a CA for Redis.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# With false, pods find the Services by Kubernetes' variables instead of by name.
clusterDNS: true

api:
  # More than one needs artifacts.s3.
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 6
    targetCPUPercent: 200
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  # For a cloud role that reaches S3.
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""

worker:
  replicas: 1
  # Leases at once, and pods kept warm, for each worker.
  slots: 16
  warm: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  # Both scale on slowlane_demand: hpa through a custom metrics adapter, keda from Prometheus.
  autoscaling:
    enabled: false
    kind: keda
    minReplicas: 1
    maxReplicas: 10
    targetSlotsPercent: 80
    prometheusURL: ""
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""

# The pod of each lease. It requests the lease's share of CPU, and has no CPU limit.
browser:
  image:
    repository: slowlane-browser
    # By default image.tag.
    tag: ""
    pullPolicy: IfNotPresent
  # Adds -lighthouse to the default tag, for audits with engine: lighthouse.
  lighthouse: false
  # A Chrome in the image; by default the first that is installed.
  chrome: ""
  # Chrome's sandbox needs user namespaces, which the runtime's default seccomp profile forbids.
  #   disabled          no sandbox; the pod is the only wall between a page and the node
  #   localhostProfile  sandbox; files/seccomp.json must be on every node as seccompProfile
  #   runtimeDefault    sandbox, where the runtime's own profile allows it
  #   unconfined        sandbox without a seccomp profile; Pod Security baseline and restricted refuse it
  sandbox: disabled
  # Relative to the kubelet's seccomp directory.
  seccompProfile: slowlane.json
  memoryRequestMB: 512
  memoryLimitMB: 2048
  # A warm pod's CPU request. A lease whose share is larger gets a new pod.
  warmCPU: 0.5
  # The age at which a warm pod is replaced.
  warmFor: 30m
  runtimeClassName: ""
  podAnnotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    karpenter.sh/do-not-disrupt: "true"
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""

# For the API, the workers and the test. Use null for the ids where the platform assigns them.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

artifacts:
  retention: 168h
  maxMB: 5120
  # The API's volume, unless s3.bucket is set. It is kept at uninstall.
  persistence:
    enabled: true
    size: 6Gi
    storageClass: ""
    existingClaim: ""
  s3:
    bucket: ""
    # Such as https://s3.example; by default Amazon's.
    endpoint: ""
    region: ""
    # By default slowlane/.
    prefix: ""
    # Has the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Without it the
    # service account's web identity is used and, with instanceRole, the node's or the task's role.
    existingSecret: ""
    instanceRole: false

redis:
  # Either of these replaces the bundled Redis. The Secret has the URL under the key url.
  external:
    url: ""
    existingSecret: ""
  image: redis:7.2-bookworm
  pullPolicy: IfNotPresent
  persistence:
    enabled: true
    size: 2Gi
    storageClass: ""
  # From 90% of this the farm takes no new work. Keep it near half the memory limit, at which
  # Redis would be killed, and killed again as it loads its data. 0 is no bound.
  maxMemoryMB: 1024
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 2Gi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""

service:
  type: ClusterIP
  port: 7700
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # A TLS Secret for the host. With one, links use https and wss.
  tlsSecret: ""
  # They win over the chart's own, which keep ingress-nginx and HAProxy from cutting quiet sockets.
  annotations: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the API and the metrics port; by default all.
  apiFrom: []
  metricsFrom: []
  # Egress rules for browsers, beyond DNS, public addresses and the ranges and Services in farm.allowNet.
  browserEgress: []

metrics:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
