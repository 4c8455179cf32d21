# Turns on every optional part of the chart.
image: {registry: registry.example/team, tag: 20261225}
imagePullSecrets: [{name: pull}]
secrets: {token: 'a"token:with$(signs)', secretKey: 0123456789abcdef0123456789abcdefg}
farm:
  maxTTL: 1h30m
  maxCPURate: 2.5
  queueLimit: 2000000
  allowNet: ["10.20.0.0/16", "10.30.0.7:8080", "[fd00::1]:80", "*.staging.example"]
  siteCA: "# {{ ours }}\r\n-----BEGIN CERTIFICATE-----\r\nbWFkZSB1cA==\r\n-----END CERTIFICATE-----\r\n"
  extraEnv: [{name: SLOWLANE_SESSION_RETENTION, value: 1h}]
  extraVolumes: [{name: ca, secret: {secretName: ca}}]
  extraVolumeMounts: [{name: ca, mountPath: /ca}]
api:
  autoscaling: {enabled: true}
  serviceAccountAnnotations: {role: artifacts}
  podLabels: {team: web}
  podAnnotations: {note: "yes"}
worker:
  slots: 10
  autoscaling: {enabled: true, prometheusURL: "http://prometheus.monitoring:9090"}
  disruptionBudget: {maxUnavailable: 50%}
browser:
  lighthouse: true
  chrome: chromium
  sandbox: localhostProfile
  runtimeClassName: gvisor
  priorityClassName: low
  podLabels: {team: web, app.kubernetes.io/component: mine}
  nodeSelector: {pool: browsers}
  tolerations: [{key: browsers, operator: Exists, effect: NoSchedule}]
artifacts:
  maxMB: 10000000
  s3: {bucket: artifacts, endpoint: "https://s3.example", region: eu-west-1, prefix: farm/, existingSecret: s3, instanceRole: true}
redis:
  external: {url: "rediss://:password@redis.example:6380/1"}
ingress:
  enabled: true
  className: nginx
  host: slowlane.example
  tlsSecret: tls
  annotations: {nginx.ingress.kubernetes.io/proxy-body-size: 1g}
networkPolicy:
  apiFrom: [{namespaceSelector: {matchLabels: {role: ingress}}}]
  metricsFrom: [{namespaceSelector: {matchLabels: {role: monitoring}}}]
  browserEgress: [{to: [{namespaceSelector: {matchLabels: {role: staging}}}]}]
metrics:
  serviceMonitor: {enabled: true, labels: {release: prometheus}}
  dashboard: {enabled: true}
