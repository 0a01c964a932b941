# A Secret, since a webhook's URL is one.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "saltweir.name" . }}
  labels: {{- include "saltweir.labels" . | nindent 4 }}
stringData:
  saltweir.yaml: | {{- include "saltweir.config" . | nindent 4 }}
