{{- $name := include "slowlane.fullname" . }}
{{- $browser := .Values.browser }}
# It also owns the browsers' pods, so that uninstalling removes them and upgrading does not.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slowlane.metadata" (list . "browser" "-browser") | nindent 2 }}
data:
  pod.yaml: |
    {{- include "slowlane.browserPod" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "slowlane.metadata" (list . "worker" "-worker") | nindent 2 }}
spec:
  {{- if not .Values.worker.autoscaling.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "slowlane.selector" (list . "worker") | nindent 6 }}
  template:
    metadata:
      {{- include "slowlane.serverMetadata" (list . "worker") | nindent 6 }}
    spec:
      {{- include "slowlane.serverSpec" (list . "worker") | nindent 6 }}
      containers:
        - name: worker
          {{- include "slowlane.serverContainer" . | nindent 10 }}
          {{- include "slowlane.readinessProbe" "/readyz" | nindent 10 }}
          args: [worker]
          env:
            - {name: SLOWLANE_API_URL, value: {{ include "slowlane.serviceURL" . | quote }}}
            {{- include "slowlane.variables" (dict
              "DRIVER" "kubernetes" "IMAGE" (include "slowlane.browserImage" .) "CHROME" $browser.chrome "NO_SANDBOX" (eq $browser.sandbox "disabled")
              "SLOTS" (int64 .Values.worker.slots) "WARM" (int64 .Values.worker.warm) "LEASE_MEMORY_MB" (int64 $browser.memoryLimitMB)
              "KUBE_POD_TEMPLATE" "/etc/slowlane/pod.yaml" "KUBE_OWNER" (print $name "-browser")
              "KUBE_WARM_CPU" $browser.warmCPU "KUBE_WARM_FOR" $browser.warmFor) | trim | nindent 12 }}
            {{- include "slowlane.serverEnv" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 7702}
          resources:
            {{- toYaml .Values.worker.resources | nindent 12 }}
          volumeMounts:
            - {name: browser, mountPath: /etc/slowlane, readOnly: true}
            {{- include "slowlane.serverMounts" . | nindent 12 }}
      volumes:
        - {name: browser, configMap: {name: {{ $name }}-browser}}
        {{- include "slowlane.serverVolumes" . | nindent 8 }}
