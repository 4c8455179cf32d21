{{- /* The rules that join several keys. values.schema.json has those for one. */ -}}
{{- $v := .Values -}}
{{- $s3 := $v.artifacts.s3 -}}
{{- if and (not $s3.bucket) (gt (int $v.api.replicas) 1) -}}
{{- fail "api.replicas above 1 needs artifacts.s3.bucket: replicas share no disk" -}}
{{- end -}}
{{- if and (not $s3.bucket) $v.api.autoscaling.enabled -}}
{{- fail "api.autoscaling.enabled needs artifacts.s3.bucket: replicas share no disk" -}}
{{- end -}}
{{- if and $v.api.autoscaling.enabled (not (dig "requests" "cpu" "" ($v.api.resources | default dict))) -}}
{{- fail "api.autoscaling.enabled needs api.resources.requests.cpu, of which its target is a percentage" -}}
{{- end -}}
{{- range $key := list "endpoint" "region" "prefix" "existingSecret" "instanceRole" -}}
{{- if and (index $s3 $key) (not $s3.bucket) -}}
{{- fail (printf "artifacts.s3.%s is set, but artifacts.s3.bucket is not" $key) -}}
{{- end -}}
{{- end -}}
{{- range $role := list "api" "worker" -}}
{{- $scaling := (index $v $role).autoscaling -}}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) -}}
{{- fail (printf "%s.autoscaling.minReplicas is above %s.autoscaling.maxReplicas" $role $role) -}}
{{- end -}}
{{- end -}}
{{- with $v.worker.autoscaling -}}
{{- if and .enabled (eq .kind "keda") (not .prometheusURL) -}}
{{- fail "worker.autoscaling.prometheusURL is needed when worker.autoscaling.kind is keda" -}}
{{- end -}}
{{- end -}}
{{- if and $v.redis.external.url $v.redis.external.existingSecret -}}
{{- fail "set redis.external.url or redis.external.existingSecret, not both" -}}
{{- end -}}
{{- $redisLimit := dig "limits" "memory" "" ($v.redis.resources | default dict) | toString -}}
{{- if and (include "slowlane.bundledRedis" .) (regexMatch "^[0-9.]+[MG]i$" $redisLimit) -}}
{{- if ge (float64 $v.redis.maxMemoryMB) (mulf (regexFind "[0-9.]+" $redisLimit) (hasSuffix "Gi" $redisLimit | ternary 1024 1)) -}}
{{- fail "redis.maxMemoryMB must be below redis.resources.limits.memory, or Redis is killed before it is full" -}}
{{- end -}}
{{- end -}}
{{- range $key := list "token" "secretKey" "redisPassword" -}}
{{- if and $v.secrets.existingSecret (index $v.secrets $key) -}}
{{- fail (printf "set secrets.%s or secrets.existingSecret, not both" $key) -}}
{{- end -}}
{{- end -}}
{{- if and $v.farm.siteCA (not (contains "-----BEGIN CERTIFICATE-----" $v.farm.siteCA)) -}}
{{- fail "farm.siteCA holds no PEM certificate; give the file's content, with --set-file" -}}
{{- end -}}
{{- if contains "PRIVATE KEY-----" ($v.farm.siteCA | default "") -}}
{{- fail "farm.siteCA holds a private key, which must not go into a ConfigMap; give only the certificates" -}}
{{- end -}}
{{- if and $v.ingress.enabled (not $v.ingress.host) -}}
{{- fail "ingress.host is needed when ingress.enabled is true" -}}
{{- end -}}
{{- if gt (int $v.browser.memoryRequestMB) (int $v.browser.memoryLimitMB) -}}
{{- fail "browser.memoryRequestMB is above browser.memoryLimitMB" -}}
{{- end -}}
{{- range $key, $limit := dict "farm.maxTTL" (list $v.farm.maxTTL 1) "farm.queueTimeout" (list $v.farm.queueTimeout 1) "artifacts.retention" (list $v.artifacts.retention 1) "browser.warmFor" (list $v.browser.warmFor 10) -}}
{{- if lt (include "slowlane.seconds" (first $limit) | int64) (last $limit) -}}
{{- fail (printf "%s must be at least %ds" $key (last $limit)) -}}
{{- end -}}
{{- end -}}
