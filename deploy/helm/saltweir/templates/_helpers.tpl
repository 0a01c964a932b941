{{/* Short enough for the suffixes that are added to it. */}}
{{- define "saltweir.name" -}}
{{- ternary .Release.Name (printf "%s-saltweir" .Release.Name) (contains "saltweir" .Release.Name) | trunc 57 | trimSuffix "-" -}}
{{- end -}}

{{- define "saltweir.selector" -}}
app.kubernetes.io/name: saltweir
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "saltweir.labels" -}}
{{ include "saltweir.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "saltweir.config" -}}
{{- if not .Values.config.pools -}}
{{- fail "config.pools is empty; name your masters, as in --set 'config.pools[0].masters={salt1.example.org,salt2.example.org}'" -}}
{{- end -}}
{{- if or (hasKey .Values.config "admin") (hasKey .Values.config "state_dir") -}}
{{- fail "config.admin and config.state_dir are set by the chart; leave them out" -}}
{{- end -}}
{{- $config := deepCopy .Values.config -}}
{{- range $i, $pool := $config.pools -}}
{{- if not (has (.listen | default "0.0.0.0") (list "0.0.0.0" "::")) -}}
{{- fail (printf "a pool listens on %s, which the Service cannot reach; leave listen out, or set it to \"::\"" .listen) -}}
{{- end -}}
{{- /* The pod has one address, so a pool with a Service of its own moves to other ports there. */ -}}
{{- if hasKey ($.Values.service.pools | default dict) (.name | default "default") -}}
{{- $_ := set $pool "port_offset" (.port_offset | default (add 10000 (mul 10 $i))) -}}
{{- end -}}
{{- if $.Values.linkKeySecret -}}
{{- $_ := set $pool "link" (merge (.link | default dict) (dict "key_file" "/etc/saltweir-link/link.key")) -}}
{{- end -}}
{{- end -}}
{{- merge (dict "admin" "0.0.0.0:4580" "state_dir" "/var/lib/saltweir") $config | toYaml -}}
{{- end -}}

{{/* What the serving pod and the check have in common. */}}
{{- define "saltweir.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # Otherwise each start would open the state to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end -}}

{{- define "saltweir.container" -}}
{{- if not (and .Values.image.repository .Values.image.tag) -}}
{{- fail "image.repository and image.tag are needed; build deploy/container/Dockerfile and push it to a registry of yours" -}}
{{- end -}}
image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env: {{ toJson .Values.env }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* The mounts and volumes, besides config and state, of the serving pod and the check. */}}
{{- define "saltweir.mounts" -}}
{{- if .Values.linkKeySecret }}
- {name: link-key, mountPath: /etc/saltweir-link, readOnly: true}
{{- end }}
{{- with .Values.volumeMounts }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end -}}

{{- define "saltweir.volumes" -}}
{{- with .Values.linkKeySecret }}
- {name: link-key, secret: {secretName: {{ quote . }}, defaultMode: 288}} # 0440
{{- end }}
{{- with .Values.volumes }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end -}}
