route:
  receiver: operators
  group_by: [alertname, pool]
  group_wait: 10s

receivers:
  # Alerts show on Alertmanager's page, but reach nobody until you add a way here.
  - name: operators
    #webhook_configs:
    #  - url: https://pager.example.org/hook
