{{- with .Values.farm.siteCA }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slowlane.metadata" (list $ "api" "-site-ca") | nindent 2 }}
data:
  ca.pem: {{ toJson . }}
{{- end }}
