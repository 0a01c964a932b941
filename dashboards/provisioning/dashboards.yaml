# Loads saltweir's dashboards into Grafana. It goes in /etc/grafana/provisioning/dashboards/.
apiVersion: 1
providers:
  - name: saltweir
    folder: saltweir
    type: file
    options:
      path: /usr/share/saltweir/dashboards
