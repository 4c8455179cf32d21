apiVersion: v1
kind: Pod
metadata:
  {{- include "slowlane.metadata" (list . "test" "-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    # Helm does not remove a hook's pod at uninstall, so one that passed goes at once.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 600
  automountServiceAccountToken: false
  enableServiceLinks: {{ not .Values.clusterDNS }}
  securityContext:
    {{- include "slowlane.podSecurity" . | nindent 4 }}
  {{- include "slowlane.placement" (list . "api") | nindent 2 }}
  containers:
    - name: test
      image: {{ include "slowlane.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command:
        - bash
        - -c
        - |
          {{- .Files.Get "files/test.sh" | replace "$" "$$" | nindent 10 }}
      env:
        - {name: SLOWLANE_URL, value: {{ include "slowlane.serviceURL" . | quote }}}
        - {name: RATE, value: {{ minf 4 .Values.farm.maxCPURate | quote }}}
        {{- include "slowlane.tokenEnv" . | nindent 8 }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 128Mi}
      securityContext:
        {{- include "slowlane.containerSecurity" . | nindent 8 }}
