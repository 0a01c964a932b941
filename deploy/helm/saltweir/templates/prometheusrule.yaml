{{- if .Values.prometheusRule.enabled }}
{{- /* The file is a link to the one in dashboards/, and `helm package` stores what it points to. */}}
{{- $rules := .Files.Get "files/saltweir.rules.yml" }}
{{- if not (contains "groups:" $rules) }}
{{- fail "files/saltweir.rules.yml holds no rules; it is a symbolic link, so use a checkout that keeps those, or a chart made by helm package" }}
{{- end }}
{{- with .Values.prometheusRule.runbookURL }}
{{- $rules = replace "file:///usr/share/doc/saltweir/runbook.md" . $rules }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "saltweir.name" . }}
  labels: {{ merge (dict) .Values.prometheusRule.labels (include "saltweir.labels" . | fromYaml) | toJson }}
spec: {{- $rules | nindent 2 }}
{{- end }}
