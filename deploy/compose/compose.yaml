# saltweir with Prometheus, Alertmanager, Grafana and Jaeger. See docs/install.md.
# Only Salt's two ports are open to other hosts.

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: json-file, options: {max-size: 20m, max-file: "5"}} # podman has no `local` driver

services:
  # It depends on no other service: minions need none of them.
  saltweir:
    <<: *service
    build: {context: ../.., dockerfile: deploy/container/Dockerfile}
    read_only: true
    stop_grace_period: 30s
    ulimits:
      nofile: {soft: 524288, hard: 524288}
    environment:
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    ports:
      # Docker's relay from IPv6 would hide minions' addresses, so these are IPv4 only.
      - "${SALTWEIR_ADDRESS:-0.0.0.0}:4505:4505"
      - "${SALTWEIR_ADDRESS:-0.0.0.0}:4506:4506"
      - "127.0.0.1:4580:4580"
    volumes:
      # The folder is mounted, since a mounted file goes stale when an editor replaces it.
      - ./saltweir:/etc/saltweir:ro
      - saltweir:/var/lib/saltweir

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../dashboards/prometheus/saltweir.rules.yml:/etc/prometheus/saltweir.rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: "${GRAFANA_PASSWORD:?choose a password for Grafana and put it in deploy/compose/.env}"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /usr/share/saltweir/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../../dashboards/provisioning/dashboards.yaml:/etc/grafana/provisioning/dashboards/saltweir.yaml:ro
      - ../../dashboards/provisioning/datasources.yaml:/etc/grafana/provisioning/datasources/saltweir.yaml:ro
      - ../../dashboards/grafana:/usr/share/saltweir/dashboards:ro
      - grafana:/var/lib/grafana

  # With no config it takes OTLP on port 4318, and keeps the latest traces in memory.
  jaeger:
    <<: *service
    image: jaegertracing/jaeger:2.12.0
    ports: ["127.0.0.1:16686:16686"]

volumes:
  saltweir: {}
  prometheus: {}
  alertmanager: {}
  grafana: {}
