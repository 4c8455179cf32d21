{{- $name := include "slowlane.fullname" . }}
{{- $s3 := .Values.artifacts.s3 }}
{{- $volume := .Values.artifacts.persistence }}
{{- $claimed := and $volume.enabled (not $s3.bucket) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "slowlane.metadata" (list . "api" "-api") | nindent 2 }}
spec:
  {{- if not .Values.api.autoscaling.enabled }}
  replicas: {{ .Values.api.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    {{- if $s3.bucket }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # A new pod on another node cannot have the volume until the old one has let go.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "slowlane.selector" (list . "api") | nindent 6 }}
  template:
    metadata:
      {{- include "slowlane.serverMetadata" (list . "api") | nindent 6 }}
    spec:
      {{- include "slowlane.serverSpec" (list . "api") | nindent 6 }}
      containers:
        - name: api
          {{- include "slowlane.serverContainer" . | nindent 10 }}
          {{- include "slowlane.readinessProbe" "/readyz?traffic=true" | nindent 10 }}
          args: [api]
          env:
            {{- include "slowlane.variables" (dict
              "LISTEN" ":7700" "DATA_DIR" "/data" "ARTIFACT_RETENTION" .Values.artifacts.retention "ARTIFACT_MAX_MB" (int64 .Values.artifacts.maxMB)
              "S3_BUCKET" $s3.bucket "S3_ENDPOINT" $s3.endpoint "S3_REGION" $s3.region "S3_PREFIX" $s3.prefix
              "S3_INSTANCE_ROLE" ($s3.instanceRole | default "")) | trim | nindent 12 }}
            {{- include "slowlane.serverEnv" . | nindent 12 }}
          {{- with $s3.existingSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 7700}
            - {name: metrics, containerPort: 7702}
          # Proxies go on sending requests until they hear that the pod is leaving.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            {{- toYaml .Values.api.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "slowlane.serverMounts" . | nindent 12 }}
      volumes:
        - name: data
          {{- if $claimed }}
          persistentVolumeClaim: {claimName: {{ $volume.existingClaim | default (print $name "-artifacts") | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- include "slowlane.serverVolumes" . | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "slowlane.metadata" (list . "api" "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "slowlane.selector" (list . "api") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
{{- if and $claimed (not $volume.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "slowlane.metadata" (list . "api" "-artifacts") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  {{- include "slowlane.claim" $volume | nindent 2 }}
{{- end }}
