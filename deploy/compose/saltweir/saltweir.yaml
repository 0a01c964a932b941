# docs/reference.md has every key. After a change: docker compose exec saltweir saltweir reload

pools:
  - name: default
    # Your masters, most preferred first.
    masters: [salt1.example.org, salt2.example.org]

# Prometheus reaches this over the stack's own network. The host has it on loopback only.
admin: 0.0.0.0:4580

# Links to the status page would otherwise name the container.
alerts:
  status_url: http://127.0.0.1:4580
