{{/* What the pods of the API and of a worker have in common. */}}

{{/* These two take the root and a component. */}}
{{- define "slowlane.serverMetadata" -}}
{{- $ := first . -}}
labels:
  {{- include "slowlane.podLabels" . | nindent 2 }}
annotations:
  {{- /* Generated secrets never change, so those that are given decide when to restart. */}}
  checksum/secrets: {{ list $.Values.secrets $.Values.redis.external | toJson | sha256sum | quote }}
  {{- with $.Values.farm.siteCA }}
  checksum/site-ca: {{ sha256sum . | quote }}
  {{- end }}
  {{- if eq (last .) "worker" }}
  checksum/browser: {{ include "slowlane.browserPod" $ | sha256sum | quote }}
  {{- end }}
  {{- with (index $.Values (last .)).podAnnotations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "slowlane.serverSpec" -}}
{{- $ := first . -}}
serviceAccountName: {{ include "slowlane.fullname" $ }}-{{ last . }}
automountServiceAccountToken: {{ eq (last .) "worker" }}
enableServiceLinks: {{ not $.Values.clusterDNS }}
# After the drain it still stops its warm browsers and signs off.
terminationGracePeriodSeconds: {{ add $.Values.farm.drainSeconds 40 }}
securityContext:
  {{- include "slowlane.podSecurity" $ | nindent 2 }}
{{ include "slowlane.placement" . }}
{{- if include "slowlane.bundledRedis" $ }}
# The server would exit without Redis, and each restart waits longer.
initContainers:
  - name: await-redis
    image: {{ include "slowlane.image" $ | quote }}
    imagePullPolicy: {{ $.Values.image.pullPolicy }}
    command: [timeout, "300", bash, -c, 'until timeout 2 bash -c ": </dev/tcp/$0/6379" 2>/dev/null; do sleep 1; done']
    args: [{{ include "slowlane.host" (list $ "-redis") | quote }}]
    resources:
      {{- toYaml (index $.Values (last .)).resources | nindent 6 }}
    securityContext:
      {{- include "slowlane.containerSecurity" $ | nindent 6 }}
{{- end }}
{{- end }}

{{- define "slowlane.serverContainer" -}}
image: {{ include "slowlane.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- include "slowlane.containerSecurity" . | nindent 2 }}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 60
# Redis being away makes it unready, and is no reason to restart it.
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* Takes the path to ask. */}}
{{- define "slowlane.readinessProbe" -}}
readinessProbe:
  httpGet: {path: {{ quote . }}, port: metrics}
  periodSeconds: 3
  timeoutSeconds: 5
{{- end }}

{{- define "slowlane.serverMounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if .Values.farm.siteCA }}
- {name: site-ca, mountPath: /etc/site-ca, readOnly: true}
{{- end }}
{{- with .Values.farm.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "slowlane.serverVolumes" -}}
- {name: tmp, emptyDir: {}}
{{- if .Values.farm.siteCA }}
- {name: site-ca, configMap: {name: {{ include "slowlane.fullname" . }}-site-ca}}
{{- end }}
{{- with .Values.farm.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "slowlane.tokenEnv" -}}
- name: SLOWLANE_TOKEN
  valueFrom: {secretKeyRef: {name: {{ include "slowlane.secretName" . | quote }}, key: token}}
{{- end }}

{{- define "slowlane.serverEnv" -}}
{{- $secret := include "slowlane.secretName" . | quote -}}
{{- $farm := .Values.farm -}}
{{ include "slowlane.tokenEnv" . }}
- name: SLOWLANE_SECRET_KEY
  valueFrom: {secretKeyRef: {name: {{ $secret }}, key: secret-key}}
{{- if include "slowlane.bundledRedis" . }}
- name: REDIS_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ $secret }}, key: redis-password}}
- name: SLOWLANE_REDIS
  value: "redis://:$(REDIS_PASSWORD)@{{ include "slowlane.host" (list . "-redis") }}:6379/0"
{{- else }}
- name: SLOWLANE_REDIS
  valueFrom: {secretKeyRef: {name: {{ .Values.redis.external.existingSecret | default (print (include "slowlane.fullname" .) "-redis") | quote }}, key: url}}
{{- end }}
{{- include "slowlane.variables" (dict
  "PUBLIC_URL" (include "slowlane.publicURL" .) "METRICS_LISTEN" ":7702" "MAX_TTL" $farm.maxTTL "MAX_CPU_RATE" $farm.maxCPURate
  "QUEUE_LIMIT" (int64 $farm.queueLimit) "QUEUE_TIMEOUT" $farm.queueTimeout "ALLOW_NET" (join "," $farm.allowNet)
  "SITE_CA" (empty $farm.siteCA | ternary "" "/etc/site-ca/ca.pem")
  "DRAIN_TIMEOUT" (printf "%ds" (int64 $farm.drainSeconds)) "LOG_LEVEL" $farm.logLevel "LOG_FORMAT" $farm.logFormat) }}
{{- with $farm.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Turns a dict into SLOWLANE_* variables, leaving out those that are "". */}}
{{- define "slowlane.variables" -}}
{{- range $name, $value := . }}
{{- if ne (toString $value) "" }}
- {name: SLOWLANE_{{ $name }}, value: {{ toString $value | replace "$" "$$" | quote }}}
{{- end }}
{{- end }}
{{- end }}

{{/* The template of the browsers' pods. The driver adds the image, the CPU request and the rest of the lockdown. */}}
{{- define "slowlane.browserPod" -}}
{{- $browser := .Values.browser -}}
metadata:
  labels:
    {{- include "slowlane.podLabels" (list . "browser") | nindent 4 }}
  annotations:
    {{- toYaml ($browser.podAnnotations | default dict) | nindent 4 }}
spec:
  serviceAccountName: {{ include "slowlane.fullname" . }}-browser
  # With the default of 5, a site's name is first tried in every search domain, and the page is timed for it.
  dnsConfig: {options: [{name: ndots, value: "1"}]}
  securityContext:
    {{- with pick (.Values.podSecurityContext | default dict) "runAsUser" "runAsGroup" "seLinuxOptions" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    {{- if eq $browser.sandbox "localhostProfile" }}
    seccompProfile: {type: Localhost, localhostProfile: {{ $browser.seccompProfile | quote }}}
    {{- else }}
    seccompProfile: {type: {{ eq $browser.sandbox "unconfined" | ternary "Unconfined" "RuntimeDefault" }}}
    {{- end }}
  {{- include "slowlane.placement" (list . "browser") | nindent 2 }}
  containers:
    - name: browser
      imagePullPolicy: {{ $browser.image.pullPolicy }}
      resources:
        requests: {memory: {{ int64 $browser.memoryRequestMB }}Mi}
{{- end }}
