{{- if include "slowlane.bundledRedis" . }}
{{- $redis := .Values.redis }}
apiVersion: v1
kind: Service
metadata:
  {{- include "slowlane.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  selector:
    {{- include "slowlane.selector" (list . "redis") | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "slowlane.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "slowlane.fullname" . }}-redis
  selector:
    matchLabels:
      {{- include "slowlane.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      {{- /* Without the version labels, an upgrade of Slowlane leaves Redis running. */}}
      labels:
        {{- merge (include "slowlane.selector" (list . "redis") | fromYaml) ($redis.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        checksum/password: {{ list .Values.secrets.redisPassword .Values.secrets.existingSecret | toJson | sha256sum | quote }}
        {{- with $redis.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- include "slowlane.podSecurity" . | nindent 8 }}
      {{- include "slowlane.placement" (list . "redis") | nindent 6 }}
      containers:
        - name: redis
          image: {{ $redis.image | quote }}
          imagePullPolicy: {{ $redis.pullPolicy }}
          # The password goes through a file, to stay out of the process list.
          command:
            - sh
            - -ec
            - |
              umask 077
              printf 'requirepass "%s"\n' "$REDISCLI_AUTH" >/tmp/redis.conf
              exec redis-server /tmp/redis.conf --dir /data --appendonly yes --maxmemory {{ $redis.maxMemoryMB | int }}mb --maxmemory-policy noeviction
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: {{ include "slowlane.secretName" . | quote }}, key: redis-password}}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: redis}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml $redis.resources | nindent 12 }}
          securityContext:
            {{- include "slowlane.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory}}
        {{- if not $redis.persistence.enabled }}
        - {name: data, emptyDir: {}}
        {{- end }}
  {{- if $redis.persistence.enabled }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        {{- include "slowlane.claim" $redis.persistence | nindent 8 }}
  {{- end }}
{{- end }}
