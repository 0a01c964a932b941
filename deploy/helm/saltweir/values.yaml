# No image is published: build deploy/container/Dockerfile, and push it to a registry of yours.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# saltweir.yaml, as in docs/reference.md. The chart sets admin and state_dir.
# Each pool's ports are added to the Service, unless service.pools gives it its own.
config:
  pools: []
  # - name: default
  #   masters: [salt1.example.org, salt2.example.org]
  # Where people reach the status page. Without it, links to the page name the pod.
  # alerts: {status_url: "https://saltweir.example.org"}

# The name of a Secret whose item link.key holds the link key. Every pool then has a link. To make one:
#   saltweir link-key | kubectl create secret generic saltweir-link --from-file=link.key=/dev/stdin
linkKeySecret: ""

# More than one needs persistence off, and no failover pool: each would choose its own active master.
replicas: 1

service:
  type: LoadBalancer
  # Local keeps minions' source addresses, which allow_networks, the limits and placement go by.
  externalTrafficPolicy: Local
  loadBalancerSourceRanges: []
  annotations: {}
  # These pools, by name, each get a Service and so an address of their own, with these settings
  # laid over those above. A minion tells lanes apart by address, so list every lane, or all but one.
  pools: {}
  #   two: {annotations: {}}

# Without it, a new pod forgets the active master, drains, the roster and the journal.
persistence:
  enabled: true
  size: 1Gi
  storageClass: ""
  existingClaim: ""

# Before an upgrade stops the serving pod, a Job has the new image check the new config.
checkBeforeUpgrade: true

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  # Laid over the endpoint: scheme, tlsConfig, basicAuth and so on.
  endpoint: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of docs/runbook.md is served.
  runbookURL: ""

# Such as OTEL_EXPORTER_OTLP_ENDPOINT, in the form of a container's env.
env: []
# For files that the config names. Give a Secret with a minion's key `defaultMode: 0440`.
volumes: []
volumeMounts: []

# There is no memory limit, since reaching one would cut off the fleet. limits.buffered bounds the buffers.
resources:
  requests: {cpu: 250m, memory: 256Mi}
# Keep it above shutdown_timeout.
terminationGracePeriodSeconds: 30
priorityClassName: ""
podAnnotations: {}
nodeSelector: {}
affinity: {}
# Kubernetes would otherwise leave the pod on a dead node for five minutes.
tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
