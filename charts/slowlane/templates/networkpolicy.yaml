{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "slowlane.metadata" (list $ "browser" "-browser") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "slowlane.selector" (list $ "browser") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            {{- include "slowlane.servers" $ | nindent 12 }}
      ports: [{port: 7701}]
  egress:
    # To any address: the resolver may be a pod, a node-local cache or the network's own.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]}
        - ipBlock: {cidr: "2000::/3"}
        {{- range $.Values.farm.allowNet }}
        {{- $range := regexReplaceAll "^\\[(.*)\\](:[0-9]+)?$|^([0-9./]+):[0-9]+$" . "${1}${3}" }}
        {{- if regexMatch "^([0-9]+(\\.[0-9]+){3}|[0-9a-fA-F]*(:[0-9a-fA-F]*){2,})(/[0-9]+)?$" $range }}
        - ipBlock: {cidr: "{{ $range }}{{ if not (contains "/" $range) }}/{{ contains ":" $range | ternary 128 32 }}{{ end }}"}
        {{- end }}
        {{- /* A policy knows no names, and sees a pod's port rather than its Service's. So a name opens its namespace, and the lease's proxy narrows that. */}}
        {{- $name := regexReplaceAll "\\.?(:[0-9]+)?$" (lower .) "" }}
        {{- $service := "^.+\\.([-a-z0-9]+)\\.svc(\\..+)?$" }}
        {{- if regexMatch $service $name }}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ regexReplaceAll $service $name "${1}" | quote }}}}
        {{- else if regexMatch "^\\*(\\.svc(\\..+)?|\\.cluster\\.local)?$" $name }}
        - namespaceSelector: {}
        {{- end }}
        {{- if eq $name "*" }}
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
        - ipBlock: {cidr: "fc00::/7"}
        {{- end }}
        {{- end }}
    {{- with .browserEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "slowlane.metadata" (list $ "api" "-servers") | nindent 2 }}
spec:
  podSelector:
    {{- include "slowlane.servers" $ | nindent 4 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7700}]
      {{- with .apiFrom }}
      from:
        {{- toYaml . | nindent 8 }}
        {{- range $component := list "worker" "test" }}
        - podSelector:
            matchLabels:
              {{- include "slowlane.selector" (list $ $component) | nindent 14 }}
        {{- end }}
      {{- end }}
    - ports: [{port: 7702}]
      {{- with .metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- if include "slowlane.bundledRedis" $ }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "slowlane.metadata" (list $ "redis" "-redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "slowlane.selector" (list $ "redis") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            {{- include "slowlane.servers" $ | nindent 12 }}
      ports: [{port: 6379}]
{{- end }}
{{- end }}
{{- end }}
