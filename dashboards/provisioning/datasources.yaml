# Gives Grafana a Prometheus whose exemplars open traces in Jaeger. It goes in /etc/grafana/provisioning/datasources/.
# The host names are those of the Compose stack: change both URLs for any other.
apiVersion: 1
datasources:
  - name: Prometheus (saltweir)
    uid: saltweir-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      # Prometheus's scrape_interval. If this is lower, graphs of rates have gaps.
      timeInterval: 15s
      exemplarTraceIdDestinations:
        - name: trace_id
          datasourceUid: saltweir-jaeger
  - name: Jaeger (saltweir)
    uid: saltweir-jaeger
    type: jaeger
    access: proxy
    url: http://jaeger:16686
