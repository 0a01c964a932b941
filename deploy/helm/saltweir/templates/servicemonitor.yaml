{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "saltweir.name" . }}
  labels: {{ merge (dict) .Values.serviceMonitor.labels (include "saltweir.labels" . | fromYaml) | toJson }}
spec:
  selector:
    matchLabels: {{- include "saltweir.selector" . | nindent 6 }}
      app.kubernetes.io/component: admin
  {{- $endpoint := dict "port" "admin" "interval" "15s" }}
  {{- if le (int .Values.replicas) 1 }}
  {{- /* A new pod is the same saltweir. Under a new name, the old one would be reported as gone. */}}
  {{- $instance := dict "targetLabel" "instance" "replacement" (printf "%s.%s" (include "saltweir.name" .) .Release.Namespace) }}
  {{- $_ := set $endpoint "relabelings" (list $instance (dict "action" "labeldrop" "regex" "pod")) }}
  {{- end }}
  endpoints:
    - {{ merge (dict) .Values.serviceMonitor.endpoint $endpoint | toJson }}
{{- end }}
