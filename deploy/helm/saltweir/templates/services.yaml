apiVersion: v1
kind: Service
metadata:
  name: {{ include "saltweir.name" . }}
  labels: {{- include "saltweir.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  externalTrafficPolicy: {{ .Values.service.externalTrafficPolicy }}
  {{- end }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  {{- if gt (int .Values.replicas) 1 }}
  # A minion's requests and its subscription should meet one replica.
  sessionAffinity: ClientIP
  {{- end }}
  selector: {{- include "saltweir.selector" . | nindent 4 }}
  ports:
    {{- range $i, $pool := .Values.config.pools }}
    - {name: publish-{{ $i }}, port: {{ $pool.publish_port | default 4505 }}, targetPort: publish-{{ $i }}}
    - {name: ret-{{ $i }}, port: {{ $pool.ret_port | default 4506 }}, targetPort: ret-{{ $i }}}
    {{- end }}
---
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
