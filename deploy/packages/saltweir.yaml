# saltweir's settings. /usr/share/doc/saltweir/reference.md has every key.
# A line with no space after its "#" is an example: delete the "#" to use it.
#
# After a change:  saltweir check /etc/saltweir/saltweir.yaml && systemctl reload saltweir

pools:
  - name: default
    # Most preferred first. Each is an IP address, a name or an SRV name.
    # All must have the same key pair, and accept the same minions.
    masters:
      - salt1.example.org
      - salt2.example.org
      #- {address: 192.0.2.13, ret_port: 5506, publish_port: 5505}

    # The address that minions name as their master; by default, all of this host's.
    # On a master's own host, give one that the master does not use.
    #listen: 192.0.2.10

    # As in Salt's own config: zeromq, the default, tcp or ws.
    #transport: zeromq

    # failover keeps all minions on one master. topologies.md explains lane and spread.
    #policy: failover

    # Return to a more preferred master once it has been healthy this long. By default, never.
    #failback_after: 10m

    # Who may connect; by default, anyone.
    #allow_networks: [10.0.0.0/8, 192.0.2.0/24]

    # Keep the standbys warm, with saltweir's engine on each master. See link.md.
    #link: {key_file: /etc/saltweir/link.key}

# The status page, the API and /metrics. They are read-only, but show minions' names and addresses.
admin: 127.0.0.1:4580

# TLS and passwords for that port, in Prometheus's web config format. Set it before you open the port.
#admin_web_config: /etc/saltweir/web.yaml

# The service can write nowhere else.
state_dir: /var/lib/saltweir

# Be told when a master is lost. Try each route with: saltweir alert test --config /etc/saltweir/saltweir.yaml
#alerts:
#  routes:
#    - {type: alertmanager, url: "http://alertmanager.example.org:9093"}
#    - {type: slack, url: "https://chat.example.org/hooks/SECRET"}

#log:
#  level: info
#  format: json

# Masters' names are looked up as /etc/resolv.conf says, unless servers are given here.
#dns:
#  servers: [192.0.2.53]

# A master is down once it has been silent this long. Raise it if the network to the masters stalls.
#health:
#  silence: 5s

# With no link, saltweir checks standbys by sending them minions' auths, so unknown keys appear there as pending.
#readiness:
#  enabled: false

# These two let traces name the job. Read security.md first, and add the drop-ins
# from /usr/share/saltweir/systemd/ that give the service the files.
#identity:
#  id: weir1.example.org
#  key: $CREDENTIALS_DIRECTORY/minion.pem
#  master_key: $CREDENTIALS_DIRECTORY/minion_master.pub
#session_keys:
#  - {master: salt1.example.org, path: /var/cache/salt/master/sessions}
