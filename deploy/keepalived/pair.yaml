# /etc/saltweir/pair.yaml, for `saltweir pair`. On the other host, swap the two admin ports.

# What keepalived moves, and minions name as their master.
addresses: [192.0.2.10]

# Each is HOST:PORT, or https://USER:PASSWORD@HOST:PORT.
admin: 192.0.2.21:4580
peer_admin: 192.0.2.22:4580

# With the same key on both hosts, from `saltweir link-key`, nobody can pose as the other.
# key_file: /etc/saltweir/pair.key
