{{- define "slowlane.name" -}}
{{- .Values.nameOverride | default .Chart.Name -}}
{{- end }}

{{/* Short enough for the longest suffix, and for the label that a StatefulSet derives from its name. */}}
{{- define "slowlane.fullname" -}}
{{- $name := include "slowlane.name" . -}}
{{- $full := .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name)) | replace "." "-" -}}
{{- if not (regexMatch "^[a-z]" $full) }}{{ $full = print "x" $full }}{{ end -}}
{{- if gt (len $full) 45 }}{{ $full = printf "%s-%s" (trunc 36 $full | trimSuffix "-") (sha256sum $full | trunc 8) }}{{ end -}}
{{- $full -}}
{{- end }}

{{/* These take a list: the root, and a component. */}}
{{- define "slowlane.selector" -}}
app.kubernetes.io/name: {{ include "slowlane.name" (first .) | quote }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "slowlane.labels" -}}
{{- $ := first . -}}
{{ include "slowlane.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | replace "+" "_" | trunc 63 | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{/* The metadata of an object. It takes the root, a component and the name's suffix. */}}
{{- define "slowlane.metadata" -}}
name: {{ include "slowlane.fullname" (first .) }}{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "slowlane.labels" (initial .) | nindent 2 }}
{{- end }}

{{- define "slowlane.podLabels" -}}
{{ merge (include "slowlane.labels" . | fromYaml) ((index (first .).Values (last .)).podLabels | default dict) | toYaml }}
{{- end }}

{{/* Selects the pods of the API and of the workers. */}}
{{- define "slowlane.servers" -}}
matchLabels:
  {{- omit (include "slowlane.selector" (list . "api") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 2 }}
matchExpressions:
  - {key: app.kubernetes.io/component, operator: In, values: [api, worker]}
{{- end }}

{{/* A tag that looks like a number reaches the templates as one. */}}
{{- define "slowlane.tag" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ int64 . }}{{ end -}}
{{- end }}

{{- define "slowlane.image" -}}
{{- with .Values.image.registry }}{{ trimSuffix "/" . }}/{{ end -}}
{{ .Values.image.repository }}:{{ include "slowlane.tag" (.Values.image.tag | default .Chart.AppVersion) }}
{{- end }}

{{- define "slowlane.browserImage" -}}
{{- $image := .Values.browser.image -}}
{{- with .Values.image.registry }}{{ trimSuffix "/" . }}/{{ end -}}
{{ $image.repository }}:{{ include "slowlane.tag" ($image.tag | default .Values.image.tag | default .Chart.AppVersion) }}
{{- if and .Values.browser.lighthouse (not $image.tag) }}-lighthouse{{ end -}}
{{- end }}

{{- define "slowlane.secretName" -}}
{{- .Values.secrets.existingSecret | default (include "slowlane.fullname" .) -}}
{{- end }}

{{/* Not empty if the chart runs Redis. */}}
{{- define "slowlane.bundledRedis" -}}
{{- if not (or .Values.redis.external.url .Values.redis.external.existingSecret) }}true{{ end -}}
{{- end }}

{{/* A Service's host, for a container's variables or arguments. It takes the root and the name's suffix. */}}
{{- define "slowlane.host" -}}
{{- $name := print (include "slowlane.fullname" (first .)) (last .) -}}
{{- if (first .).Values.clusterDNS -}}
{{ $name }}.{{ (first .).Release.Namespace }}.svc
{{- else -}}
$({{ $name | upper | replace "-" "_" }}_SERVICE_HOST)
{{- end -}}
{{- end }}

{{- define "slowlane.serviceURL" -}}
http://{{ include "slowlane.host" (list . "") }}:{{ .Values.service.port }}
{{- end }}

{{- define "slowlane.publicURL" -}}
{{- if .Values.farm.publicURL -}}
{{ .Values.farm.publicURL }}
{{- else if and .Values.ingress.enabled .Values.ingress.tlsSecret -}}
https://{{ .Values.ingress.host }}
{{- end -}}
{{- end }}

{{/* Where a pod runs. It takes the root and a component. */}}
{{- define "slowlane.placement" -}}
{{- $placement := dict -}}
{{- range $key, $value := pick (index (first .).Values (last .)) "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "runtimeClassName" -}}
{{- if $value }}{{ $_ := set $placement $key $value }}{{ end -}}
{{- end -}}
{{- with (first .).Values.imagePullSecrets }}{{ $_ := set $placement "imagePullSecrets" . }}{{ end -}}
{{- with $placement }}{{ toYaml . }}{{ end -}}
{{- end }}

{{- define "slowlane.podSecurity" -}}
runAsNonRoot: true
seccompProfile: {type: RuntimeDefault}
{{- with .Values.podSecurityContext }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "slowlane.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* The seconds in a duration such as 1h30m. */}}
{{- define "slowlane.seconds" -}}
{{- $seconds := 0 -}}
{{- range regexFindAll "[0-9]+[hms]" . -1 -}}
{{- $seconds = add $seconds (mul (trimAll "hms" . | atoi) (get (dict "h" 3600 "m" 60 "s" 1) (trunc -1 .))) -}}
{{- end -}}
{{- $seconds -}}
{{- end }}

{{- define "slowlane.claim" -}}
accessModes: [ReadWriteOnce]
resources:
  requests: {storage: {{ .size | quote }}}
{{- with .storageClass }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}
