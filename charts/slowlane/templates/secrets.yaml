{{- if not .Values.secrets.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "slowlane.fullname" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "slowlane.metadata" (list . "secrets" "") | nindent 2 }}
  annotations:
    # Redis's volume outlives the release, and the saved states on it need this key.
    helm.sh/resource-policy: keep
data:
  {{- range $key, $given := dict "token" .Values.secrets.token "secret-key" .Values.secrets.secretKey "redis-password" .Values.secrets.redisPassword }}
  {{ $key }}: {{ $given | b64enc | default (get $kept $key) | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
{{- with .Values.redis.external.url }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "slowlane.metadata" (list $ "secrets" "-redis") | nindent 2 }}
data:
  url: {{ b64enc . | quote }}
{{- end }}
