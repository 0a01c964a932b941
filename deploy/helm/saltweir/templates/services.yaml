{{- $main := include "saltweir.name" . }}
{{- $services := dict }}
{{- $owners := dict }}
{{- $own := .Values.service.pools | default dict }}
{{- $unmatched := keys $own }}
{{- range $i, $pool := .Values.config.pools }}
  {{- $poolName := $pool.name | default "default" | toString }}
  {{- $name := $main }}
  {{- $service := deepCopy $.Values.service }}
  {{- if hasKey $own $poolName }}
    {{- $name = printf "%s-%s" $main $poolName }}
    {{- if or (eq $poolName "admin") (not (regexMatch "^[-a-z0-9]{0,62}[a-z0-9]$" $name)) }}
      {{- fail (printf "pool %q cannot have a Service named %q; give the pool a short name of small letters, digits and hyphens, other than admin" $poolName $name) }}
    {{- end }}
    {{- $service = mergeOverwrite $service (get $own $poolName) }}
    {{- $unmatched = without $unmatched $poolName }}
  {{- end }}
  {{- $service = get $services $name | default (set $service "ports" list) }}
  {{- range $kind, $port := dict "publish" ($pool.publish_port | default 4505) "ret" ($pool.ret_port | default 4506) }}
    {{- $place := printf "%s:%d" $name (int $port) }}
    {{- with get $owners $place }}
      {{- fail (printf "pools %q and %q both have port %d; give one an address of its own, with service.pools: {%s: {}}" . $poolName (int $port) $poolName) }}
    {{- end }}
    {{- $_ := set $owners $place $poolName }}
    {{- $portName := printf "%s-%d" $kind $i }}
    {{- $_ = set $service "ports" (append $service.ports (dict "name" $portName "port" (int $port) "targetPort" $portName)) }}
  {{- end }}
  {{- $_ := set $services $name $service }}
{{- end }}
{{- with $unmatched }}
  {{- fail (printf "service.pools names %q, which config.pools does not have" (first (sortAlpha .))) }}
{{- end }}

{{- range $name, $service := $services }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "saltweir.labels" $ | nindent 4 }}
    app.kubernetes.io/component: salt
  annotations: {{ toJson .annotations }}
spec:
  type: {{ .type }}
  {{- if ne .type "ClusterIP" }}
  externalTrafficPolicy: {{ .externalTrafficPolicy }}
  {{- end }}
  {{- with .loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  {{- if gt (int $.Values.replicas) 1 }}
  # A minion's requests and its subscription should meet one replica.
  sessionAffinity: ClientIP
  {{- end }}
  selector: {{- include "saltweir.selector" $ | nindent 4 }}
  ports: {{ toJson .ports }}
---
{{- end }}
# The admin port stays inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "saltweir.name" . }}-admin
  labels: {{- include "saltweir.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  selector: {{- include "saltweir.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 4580, targetPort: admin}
