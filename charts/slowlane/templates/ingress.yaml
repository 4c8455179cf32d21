{{- with .Values.ingress }}
{{- if .enabled }}
{{- $longest := add (include "slowlane.seconds" $.Values.farm.maxTTL) 60 | toString }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "slowlane.metadata" (list $ "api" "") | nindent 2 }}
  # A CDP socket may be quiet for a whole lease, events must not be buffered, and the API bounds bodies itself.
  annotations:
    {{- mergeOverwrite (dict
      "nginx.ingress.kubernetes.io/proxy-read-timeout" $longest
      "nginx.ingress.kubernetes.io/proxy-send-timeout" $longest
      "nginx.ingress.kubernetes.io/proxy-buffering" "off"
      "nginx.ingress.kubernetes.io/proxy-request-buffering" "off"
      "nginx.ingress.kubernetes.io/proxy-body-size" "0"
      "haproxy-ingress.github.io/timeout-tunnel" (print $longest "s")
      "haproxy-ingress.github.io/timeout-server" (print $longest "s")) (.annotations | default dict) | toYaml | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "slowlane.fullname" $ }}, port: {name: http}}
{{- end }}
{{- end }}
