{{- $name := include "slowlane.fullname" . }}
{{- range $role := list "api" "worker" }}
{{- with (index $.Values $role).disruptionBudget }}
{{- if .enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "slowlane.metadata" (list $ $role (print "-" $role)) | nindent 2 }}
spec:
  maxUnavailable: {{ .maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "slowlane.selector" (list $ $role) | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
{{- with .Values.api.autoscaling }}
{{- if .enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "slowlane.metadata" (list $ "api" "-api") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-api}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .targetCPUPercent }}}
{{- end }}
{{- end }}
{{- with .Values.worker.autoscaling }}
{{- $target := max 1 (div (mul $.Values.worker.slots .targetSlotsPercent) 100) }}
{{- if and .enabled (eq .kind "hpa") }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "slowlane.metadata" (list $ "worker" "-worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-worker}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    # The metric describes the Service, and is read once. An External metric would be summed over the pods that report it.
    - type: Object
      object:
        describedObject: {apiVersion: v1, kind: Service, name: {{ $name }}-metrics}
        metric: {name: slowlane_demand}
        target: {type: AverageValue, averageValue: "{{ $target }}"}
{{- else if .enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "slowlane.metadata" (list $ "worker" "-worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $name }}-worker}
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ quote .prometheusURL }}
        # Every pod reports the whole farm's figure, and none while Redis is away.
        query: max(slowlane_demand{namespace="{{ $.Release.Namespace }}",service="{{ $name }}-metrics"})
        threshold: "{{ $target }}"
        ignoreNullValues: "false"
{{- end }}
{{- end }}
