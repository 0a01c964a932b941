{{- if .Values.checkBeforeUpgrade }}
{{- $name := printf "%s-check" (include "saltweir.name" .) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "saltweir.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
stringData:
  saltweir.yaml: | {{- include "saltweir.config" . | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  labels: {{- include "saltweir.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    # Its pod lacks the selector's labels, so that no Service sends it minions.
    spec:
      {{- include "saltweir.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: check
          {{- include "saltweir.container" . | nindent 10 }}
          args: [check, /etc/saltweir/saltweir.yaml]
          volumeMounts:
            - {name: config, mountPath: /etc/saltweir, readOnly: true}
            {{- include "saltweir.mounts" . | trim | nindent 12 }}
      volumes:
        - {name: config, secret: {secretName: {{ $name }}}}
        {{- include "saltweir.volumes" . | trim | nindent 8 }}
{{- end }}
