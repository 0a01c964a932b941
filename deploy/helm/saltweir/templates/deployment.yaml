{{- $name := include "saltweir.name" . }}
{{- if gt (int .Values.replicas) 1 }}
{{- range .Values.config.pools }}
{{- if eq (.policy | default "failover") "failover" }}
{{- fail (printf "pool %q has the failover policy, and replicas could each choose a different active master; set replicas to 1" (.name | default "default")) }}
{{- end }}
{{- end }}
{{- if .Values.persistence.enabled }}
{{- fail "replicas cannot share a state folder; set replicas to 1, or persistence.enabled to false" }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "saltweir.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # A single replica is never doubled, even during an upgrade.
  strategy:
    type: {{ ternary "RollingUpdate" "Recreate" (gt (int .Values.replicas) 1) }}
  selector:
    matchLabels: {{- include "saltweir.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "saltweir.selector" . | nindent 8 }}
      annotations: {{ merge (dict "checksum/config" (include "saltweir.config" . | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      {{- include "saltweir.pod" . | nindent 6 }}
      affinity: {{ toJson .Values.affinity }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      containers:
        - name: saltweir
          {{- include "saltweir.container" . | nindent 10 }}
          args: [run, --config, /etc/saltweir/saltweir.yaml]
          ports:
            - {name: admin, containerPort: 4580}
            {{- range $i, $pool := (include "saltweir.config" . | fromYaml).pools }}
            - {name: publish-{{ $i }}, containerPort: {{ add ($pool.publish_port | default 4505) $pool.port_offset }}}
            - {name: ret-{{ $i }}, containerPort: {{ add ($pool.ret_port | default 4506) $pool.port_offset }}}
            {{- end }}
          {{- /*
          No probe asks /readyz. It fails while no master is live, and the Service would then drop
          the minions that saltweir is keeping connected. /api/v1/status needs the proxy's lock.
          A probe has no password, so with a web config it can only connect.
          */}}
          {{- $secured := .Values.config.admin_web_config }}
          {{- $connect := "tcpSocket: {port: admin}" }}
          startupProbe:
            {{ if $secured }}{{ $connect }}{{ else }}httpGet: {path: /healthz, port: admin}{{ end }}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            {{ if $secured }}{{ $connect }}{{ else }}httpGet: {path: /healthz, port: admin}{{ end }}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          livenessProbe:
            {{ if $secured }}{{ $connect }}{{ else }}httpGet: {path: /api/v1/status, port: admin}{{ end }}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 3
          volumeMounts:
            - {name: config, mountPath: /etc/saltweir, readOnly: true}
            - {name: state, mountPath: /var/lib/saltweir}
            {{- include "saltweir.mounts" . | trim | nindent 12 }}
      volumes:
        - {name: config, secret: {secretName: {{ $name }}}}
        {{- if .Values.persistence.enabled }}
        - {name: state, persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name }}}}
        {{- else }}
        - {name: state, emptyDir: {}}
        {{- end }}
        {{- include "saltweir.volumes" . | trim | nindent 8 }}
