package settings

import (
	"net"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/settings/address"
)

// These tables are the whole schema. `make reference` copies each key's comment into
// docs/reference.md, and a test holds the default that ends the comment to the real one.

func (r *reader) configKeys(c *config.Config) []key {
	return []key{
		// Where the status page, the API and metrics are served, read-only. Default: 127.0.0.1:4580.
		scalar("admin", &c.Admin, parseAdmin),
		// A Prometheus web config file, for TLS and basic auth on that port.
		scalar("admin_web_config", &c.AdminWebConfig, r.parsePath),
		// Names that an admin port on loopback answers to, besides `localhost`.
		list("admin_hosts", &c.AdminHosts, address.Host),
		// Holds what is kept across restarts, and the control socket. Each saltweir needs its own. Default: /var/lib/saltweir.
		scalar("state_dir", &c.StateDir, r.parsePath),
		// How long requests in flight may take to finish after SIGTERM. Default: 10s.
		scalar("shutdown_timeout", &c.ShutdownTimeout, ParseDuration),
		section("log",
			// `debug`, `info`, `warn` or `error`. Default: info.
			scalar("level", &c.Log.Level, parseLevel),
			// `text` or `json`. Default: text.
			scalar("format", &c.Log.Format, oneOf("text", "json")),
		),
		section("dns",
			// `IP` or `IP:PORT` each. They replace the servers of `resolv.conf`, but not its search domains or options.
			list("servers", &c.DNS.Servers, parseDNSServer),
			// The shortest time that an answer is kept. Default: 1s.
			scalar("min_ttl", &c.DNS.MinTTL, parsePeriod),
			// The longest time that an answer is kept. Default: 30s.
			scalar("max_ttl", &c.DNS.MaxTTL, parsePeriod),
			// Use a name's IPv6 addresses even if it has IPv4 ones. Default: false.
			scalar("ipv6", &c.DNS.IPv6, parseBool),
		),
		section("health",
			// The time between probes of a master, and between attempts to reconnect to it. Default: 500ms.
			scalar("interval", &c.Health.Interval, parsePeriod),
			// A master is down once either port has been silent this long. At least twice `interval`. Default: 2s.
			scalar("silence", &c.Health.Silence, parsePeriod),
			// A master is down once it has answered no request for this long. Default: 30s.
			scalar("worker_silence", &c.Health.WorkerSilence, parsePeriod),
			// Replaces `worker_silence`, if it is longer, while the workers may be busy with requests that saltweir sent. Default: 3m.
			scalar("busy_silence", &c.Health.BusySilence, parsePeriod),
			// How many good probes it takes before a master that was down is up. Default: 3.
			scalar("rise", &c.Health.Rise, atLeast(1)),
		),
		section("admission",
			// How many requests may wait for a master. Default: 100000.
			scalar("queue_length", &c.Admission.QueueLength, atLeast(1)),
			// The total size of the requests that may wait for a master. Default: 512MiB.
			scalar("queue_size", &c.Admission.QueueSize, parseSize),
			// How long a request may wait unsent. On ws it waits for as long as its minion does. Default: 1m.
			scalar("hold", &c.Admission.Hold, parsePeriod),
			// Room for encrypted requests that their minions gave up on, which are kept and delivered late. `0` keeps none. Default: 256MiB.
			scalar("keep_size", &c.Admission.KeepSize, parseKeepSize),
			// How long a kept request may wait for its master. Default: 1h.
			scalar("keep_age", &c.Admission.KeepAge, parsePeriod),
		),
		section("limits",
			// The largest message. Default: 256MiB.
			scalar("message_size", &c.Limits.MessageSize, parseSize),
			// The most frames in a zeromq message. At least 2. Default: 8.
			scalar("frames", &c.Limits.Frames, atLeast(2)),
			// The greatest depth of msgpack maps and lists. At least 4. Default: 64.
			scalar("nesting", &c.Limits.Nesting, atLeast(4)),
			// How long a peer may take to finish its handshake. Default: 30s.
			scalar("handshake_time", &c.Limits.HandshakeTime, parsePeriod),
			// How long a peer may take to send or read a message that has begun. Default: 5m.
			scalar("message_time", &c.Limits.MessageTime, parsePeriod),
			// The most connections from all peers together. Default: 500000.
			scalar("connections", &c.Limits.Connections, atLeast(1)),
			// The most connections from one address. Default: 30000.
			scalar("connections_per_address", &c.Limits.ConnectionsPerAddress, atLeast(1)),
			// The total size of the publishes that may wait for one minion. Default: 64MiB.
			scalar("subscriber_queue", &c.Limits.SubscriberQueue, parseSize),
			// The total size of all messages held in memory. At least twice `message_size`. Default: 1GiB.
			scalar("buffered", &c.Limits.Buffered, parseSize),
		),
		section("presence",
			// How long a minion may be away before it is lost. A stock minion reconnects within 11 s. Default: 15s.
			scalar("grace", &c.Presence.Grace, parsePeriod),
			// How long the minions that were present have to come back after saltweir starts. Default: 30s.
			scalar("startup_grace", &c.Presence.StartupGrace, parsePeriod),
			// How long an absent minion stays in the roster, or `never`. Default: 30d.
			scalar("forget_after", &c.Presence.ForgetAfter, parseRetention),
			// The size of the roster. Further minions are served, but not listed. Default: 250000.
			scalar("max_minions", &c.Presence.MaxMinions, atLeast(1)),
		),
		section("journal",
			// How many events are kept of each kind, so that no flood of one kind pushes out another. Default: 20000.
			scalar("max_events", &c.Journal.MaxEvents, atLeast(1)),
			// How long an event is kept. Default: 30d.
			scalar("max_age", &c.Journal.MaxAge, parsePeriod),
		),
		section("readiness",
			// Check standbys. Without the link, that sends them minions' auths, so unknown keys appear on them as pending, or are accepted under
			// `auto_accept`. Default: true.
			scalar("enabled", &c.Readiness.Enabled, parseBool),
			// The most checks a second, for each master. Default: 50.
			scalar("rate", &c.Readiness.Rate, atLeast(1)),
			// How old a good answer may be before it is checked again. Default: 1h.
			scalar("interval", &c.Readiness.Interval, parsePeriod),
		),
		optional("identity", &c.Identity, r.identityKeys),
		records("session_keys", &c.SessionKeys, r.sessionKeysKeys, r.readSessionKeys),
		records("pools", &c.Pools, r.poolKeys, r.readPool),
		section("alerts",
			// Names this saltweir in its alerts. By default the host's name.
			scalar("instance", &c.Alerts.Instance, parsePrintable),
			// Further labels for every route, as in `{site: ams}`.
			labels("labels", &c.Alerts.Labels),
			// Each alert links to this page, at the heading of its code. Default: file:///usr/share/doc/saltweir/runbook.md.
			scalar("runbook_url", &c.Alerts.RunbookURL, parseLink),
			// Where people reach this saltweir's status page. If set, alerts and the verbs link to its views.
			scalar("status_url", &c.Alerts.StatusURL, parseLink),
			records("routes", &c.Alerts.Routes, r.routeKeys, r.readRoute),
		),
	}
}

func (r *reader) poolKeys(p *config.Pool) []key {
	return []key{
		// Shown in logs, metrics and status. Each pool needs its own. Default: default.
		scalar("name", &p.Name, parsePrintable),
		// An IP address or `localhost`, with no port. `"::"` serves IPv4 too. Default: 0.0.0.0.
		scalar("listen", &p.Listen, parseListen),
		// Where minions subscribe. Default: 4505.
		scalar("publish_port", &p.PublishPort, parsePort),
		// Where minions send requests. Default: 4506.
		scalar("ret_port", &p.RetPort, parsePort),
		// Added to both ports where the pool listens, if a load balancer or a Kubernetes Service maps them there. Default: 0.
		scalar("port_offset", &p.PortOffset, atLeast(0)),
		// `zeromq`, `tcp` or `ws`. It must be that of the masters and the minions. Default: zeromq.
		scalar("transport", &p.Transport, parseTransport),
		// `failover`, `lane` or `spread`. Default: failover.
		scalar("policy", &p.Policy, oneOf(config.Failover, config.Lane, config.Spread)),
		// What `spread` places a minion by. `id` needs zeromq and `subscriber_ids`. Default: address.
		scalar("place_by", &p.PlaceBy, oneOf(config.ByAddress, config.ByID)),
		// `failover` only: how long a more preferred master must be healthy before minions return to it. `0s` is at once. Default: never.
		scalar("failback_after", &p.FailbackAfter, parseFailback),
		// Requests that one master is given at a time: `auto` or a number. Default: auto.
		scalar("max_in_flight", &p.MaxInFlight, parseInFlight),
		// zeromq only: for how long after a start or a takeover publishes are kept for minions that were present before. `0s` turns it off.
		// At most `2m`. Default: 30s.
		scalar("restart_replay", &p.RestartReplay, parseReplay),
		// Learn a zeromq subscriber's minion id, by answering it as ZMTP 2.0. Default: true.
		scalar("subscriber_ids", &p.SubscriberIDs, parseBool),
		// Clear commands that may reach a master, besides `_auth` and `ping`.
		list("allow_commands", &p.AllowCommands, parseCommand),
		// The networks that may connect. If empty, all may.
		list("allow_networks", &p.AllowNetworks, parseNetwork),
		// The networks whose peers must open with a PROXY header.
		list("proxy_protocol_from", &p.ProxyProtocol, parseNetwork),
		optional("tls", &p.TLS, r.tlsKeys),
		optional("link", &p.Link, r.linkKeys),
		records("masters", &p.Masters, masterKeys, readMaster),
	}
}

func masterKeys(m *config.Master) []key {
	return []key{
		// An IP address, a name, or an SRV name such as `_salt._tcp.example.org`. Each address of a name is a master.
		scalar("address", &m.Host, verbatim),
		// The master's request port, by default the pool's. An SRV record's port overrides it.
		scalar("ret_port", &m.RetPort, parsePort),
		// The master's publish port, by default the pool's.
		scalar("publish_port", &m.PublishPort, parsePort),
		// `spread` only: this master's share of the minions. Default: 1.
		scalar("weight", &m.Weight, atLeast(1)),
	}
}

func (r *reader) tlsKeys(t *config.TLS) []key {
	return []key{
		// Required. The certificate shown to minions.
		scalar("cert", &t.Cert, r.parsePath),
		// Required. The private key of `cert`.
		scalar("key", &t.Key, r.parsePath),
		// If set, minions must show a certificate that this CA signed.
		scalar("client_ca", &t.ClientCA, r.parsePath),
		// Required. The CA that verifies masters.
		scalar("master_ca", &t.MasterCA, r.parsePath),
		// The name expected in masters' certificates. By default a master's own address or name.
		scalar("master_name", &t.MasterName, address.Host),
		// The certificate shown to masters. It needs `client_ca`, or `vouch_for_any_minion`.
		scalar("client_cert", &t.ClientCert, r.parsePath),
		// The private key of `client_cert`.
		scalar("client_key", &t.ClientKey, r.parsePath),
		// Show `client_cert` to masters even for minions that showed no certificate. Default: false.
		scalar("vouch_for_any_minion", &t.VouchForAnyMinion, parseBool),
	}
}

func (r *reader) linkKeys(l *config.Link) []key {
	return []key{
		// The engines' `link_port`. Default: 4507.
		scalar("port", &l.Port, parsePort),
		// Required. A file with the key that `saltweir link-key` prints. Each master's `link_key_file` holds the same. Lanes that name the
		// same file mirror each other.
		scalar("key_file", &l.KeyFile, r.parsePath),
		// How long masters may differ in what they serve before that is a finding. Default: 5m.
		scalar("drift_after", &l.DriftAfter, parsePeriod),
	}
}

func (r *reader) identityKeys(id *config.Identity) []key {
	return []key{
		// Required. The id of this host's own minion, as which saltweir auths to each master.
		scalar("id", &id.ID, parsePrintable),
		// Required. That minion's private key, `minion.pem`.
		scalar("key", &id.Key, r.parsePath),
		// The masters' public key, as that minion pinned it. By default `minion_master.pub` in the folder of `key`, unless `master_sign_key`
		// is set. Without that file, the first key seen is pinned in the state folder.
		scalar("master_key", &id.MasterKey, r.parsePath),
		// `master_sign.pub`, for masters with `master_sign_pubkey`.
		scalar("master_sign_key", &id.MasterSignKey, r.parsePath),
		// After a change of master, make minions auth before the first job. Minions with `sign_pub_messages` refuse the publish that asks
		// them to. Default: false.
		scalar("sign_in_ahead", &id.SignInAhead, parseBool),
		// Ask each master's file server for its environments every 10 s. Default: false.
		scalar("deep_probe", &id.DeepProbe, parseBool),
	}
}

func (r *reader) sessionKeysKeys(s *config.SessionKeys) []key {
	return []key{
		// `HOST` or `HOST:RET_PORT` as in a pool's `masters`, or one address of a name there. If left out, every master.
		scalar("master", &s.Master, parseMasterName),
		// Required. That master's folder of session keys. It is only read.
		scalar("path", &s.Path, r.parsePath),
	}
}

func (r *reader) routeKeys(route *config.Route) []key {
	return []key{
		// Required. `alertmanager`, `webhook` or `slack`. `mattermost` means `slack`.
		scalar("type", &route.Type, parseRouteType),
		// Shown in logs and metrics. By default its type. Each route needs its own.
		scalar("name", &route.Name, parsePrintable),
		// One URL or a list. Each is sent every alert. For Alertmanager, its base URL.
		list("url", &r.urlsOf(route).values, parseURL),
		// One file or a list, each holding one URL. It is read for each request.
		list("url_file", &r.urlsOf(route).files, r.parsePath),
		// `critical`, `warning` or `info`. Default: warning.
		scalar("min_severity", &route.MinSeverity, parseSeverity),
		// Codes of findings that are not sent, or `failover`.
		list("ignore", &route.Ignore, verbatim),
		// Further labels, which override `alerts.labels`.
		labels("labels", &route.Labels),
		// `alertmanager` only: keep the alert `SaltweirHeartbeat` firing for as long as saltweir runs. Default: false.
		scalar("heartbeat", &route.Heartbeat, parseBool),
		// How long one request to the receiver may take. Default: 10s.
		scalar("timeout", &route.Timeout, parsePeriod),
		section("basic_auth",
			// The user name for HTTP basic authentication.
			scalar("username", &route.Username, parsePrintable),
			// That user's password.
			scalar("password", &route.Password.Value, parseSecret),
			// A file that holds the password.
			scalar("password_file", &route.Password.File, r.parsePath),
		),
		// Sent as `Authorization: Bearer`.
		scalar("bearer_token", &route.BearerToken.Value, parseSecret),
		// A file that holds the bearer token.
		scalar("bearer_token_file", &route.BearerToken.File, r.parsePath),
		section("tls",
			// The CA that verifies the receiver, instead of the system's.
			scalar("ca", &route.TLS.CA, r.parsePath),
			// A certificate to show the receiver.
			scalar("cert", &route.TLS.Cert, r.parsePath),
			// The private key of `cert`.
			scalar("key", &route.TLS.Key, r.parsePath),
			// The name expected in the receiver's certificate. By default the URL's host.
			scalar("server_name", &route.TLS.ServerName, address.Host),
		),
	}
}

func (r *reader) readPool(v value, p *config.Pool) error {
	*p = config.DefaultPool()
	return v.readMap(r.poolKeys(p))
}

// readMaster leaves zero what the entry does not give: the pool's own ports
// may come later in the file.
func readMaster(v value, m *config.Master) error {
	given := v
	if v.isMap() {
		if err := refuseSpacedPort(v); err != nil {
			return err
		}
		if err := v.readMap(masterKeys(m)); err != nil {
			return err
		}
		if m.Host == "" {
			return v.errorf("this master has no address; add address: HOST")
		}
		given = v.r.given[&m.Host]
	}
	text, err := given.text()
	if err != nil {
		return err
	}
	host, port, err := parseMaster(text)
	if err != nil {
		return given.errorf("%w", err)
	}
	if port != 0 {
		if m.RetPort != 0 && m.RetPort != port {
			return given.errorf("%q names port %d, but ret_port is %d; give the port once", text, port, m.RetPort)
		}
		m.RetPort = port
	}
	m.Host = host
	return nil
}

// refuseSpacedPort explains "- HOST: PORT", which YAML takes for a key and its value.
func refuseSpacedPort(v value) error {
	if len(v.node.Content) != 2 {
		return nil
	}
	host, port := v.node.Content[0].Value, v.node.Content[1].Value
	_, isKey := find(masterKeys(new(config.Master)), host)
	if _, err := parsePort(port); isKey || err != nil {
		return nil
	}
	return v.errorf("%q has a space after its colon, so YAML takes it for a key; write %q", host+": "+port, net.JoinHostPort(host, port))
}
