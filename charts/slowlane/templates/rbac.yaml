{{- $name := include "slowlane.fullname" . }}
{{- range $component := list "api" "worker" "browser" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "slowlane.metadata" (list $ $component (print "-" $component)) | nindent 2 }}
  {{- with (index $.Values $component).serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "slowlane.metadata" (list . "worker" "-worker") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # For the uid in the pods' owner reference.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-browser]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "slowlane.metadata" (list . "worker" "-worker") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-worker}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-worker, namespace: {{ .Release.Namespace | quote }}}
