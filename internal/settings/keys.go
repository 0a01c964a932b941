package settings

import (
	"net"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/settings/address"
)

// These tables are the whole schema. A test holds docs/configuration.md to them.

func (r *reader) configKeys(c *config.Config) []key {
	return []key{
		scalar("admin", &c.Admin, parseAdmin),
		scalar("admin_web_config", &c.AdminWebConfig, r.parsePath),
		list("admin_hosts", &c.AdminHosts, address.Host),
		scalar("state_dir", &c.StateDir, r.parsePath),
		scalar("shutdown_timeout", &c.ShutdownTimeout, ParseDuration),
		section("log",
			scalar("level", &c.Log.Level, parseLevel),
			scalar("format", &c.Log.Format, oneOf("text", "json")),
		),
		section("dns",
			list("servers", &c.DNS.Servers, parseDNSServer),
			scalar("min_ttl", &c.DNS.MinTTL, parsePeriod),
			scalar("max_ttl", &c.DNS.MaxTTL, parsePeriod),
			scalar("ipv6", &c.DNS.IPv6, parseBool),
		),
		section("health",
			scalar("interval", &c.Health.Interval, parsePeriod),
			scalar("silence", &c.Health.Silence, parsePeriod),
			scalar("worker_silence", &c.Health.WorkerSilence, parsePeriod),
			scalar("busy_silence", &c.Health.BusySilence, parsePeriod),
			scalar("rise", &c.Health.Rise, atLeast(1)),
		),
		section("admission",
			scalar("queue_length", &c.Admission.QueueLength, atLeast(1)),
			scalar("queue_size", &c.Admission.QueueSize, parseSize),
			scalar("hold", &c.Admission.Hold, parsePeriod),
			scalar("keep_size", &c.Admission.KeepSize, parseKeepSize),
			scalar("keep_age", &c.Admission.KeepAge, parsePeriod),
		),
		section("limits",
			scalar("message_size", &c.Limits.MessageSize, parseSize),
			scalar("frames", &c.Limits.Frames, atLeast(2)),
			scalar("nesting", &c.Limits.Nesting, atLeast(4)),
			scalar("handshake_time", &c.Limits.HandshakeTime, parsePeriod),
			scalar("message_time", &c.Limits.MessageTime, parsePeriod),
			scalar("connections", &c.Limits.Connections, atLeast(1)),
			scalar("connections_per_address", &c.Limits.ConnectionsPerAddress, atLeast(1)),
			scalar("subscriber_queue", &c.Limits.SubscriberQueue, parseSize),
			scalar("buffered", &c.Limits.Buffered, parseSize),
		),
		section("presence",
			scalar("grace", &c.Presence.Grace, parsePeriod),
			scalar("startup_grace", &c.Presence.StartupGrace, parsePeriod),
			scalar("forget_after", &c.Presence.ForgetAfter, parseRetention),
			scalar("max_minions", &c.Presence.MaxMinions, atLeast(1)),
		),
		section("journal",
			scalar("max_events", &c.Journal.MaxEvents, atLeast(1)),
			scalar("max_age", &c.Journal.MaxAge, parsePeriod),
		),
		section("readiness",
			scalar("enabled", &c.Readiness.Enabled, parseBool),
			scalar("rate", &c.Readiness.Rate, atLeast(1)),
			scalar("interval", &c.Readiness.Interval, parsePeriod),
		),
		optional("identity", &c.Identity, r.identityKeys),
		records("session_keys", &c.SessionKeys, r.sessionKeysKeys, r.readSessionKeys),
		records("pools", &c.Pools, r.poolKeys, r.readPool),
		section("alerts",
			scalar("instance", &c.Alerts.Instance, parsePrintable),
			labels("labels", &c.Alerts.Labels),
			scalar("runbook_url", &c.Alerts.RunbookURL, parseLink),
			scalar("status_url", &c.Alerts.StatusURL, parseLink),
			records("routes", &c.Alerts.Routes, r.routeKeys, r.readRoute),
		),
	}
}

func (r *reader) poolKeys(p *config.Pool) []key {
	return []key{
		scalar("name", &p.Name, parsePrintable),
		scalar("listen", &p.Listen, parseListen),
		scalar("publish_port", &p.PublishPort, parsePort),
		scalar("ret_port", &p.RetPort, parsePort),
		scalar("transport", &p.Transport, parseTransport),
		scalar("policy", &p.Policy, oneOf(config.Failover, config.Lane, config.Spread)),
		scalar("place_by", &p.PlaceBy, oneOf(config.ByAddress, config.ByID)),
		scalar("failback_after", &p.FailbackAfter, parseFailback),
		scalar("max_in_flight", &p.MaxInFlight, parseInFlight),
		scalar("restart_replay", &p.RestartReplay, parseReplay),
		scalar("subscriber_ids", &p.SubscriberIDs, parseBool),
		list("allow_commands", &p.AllowCommands, parseCommand),
		list("allow_networks", &p.AllowNetworks, parseNetwork),
		list("proxy_protocol_from", &p.ProxyProtocol, parseNetwork),
		optional("tls", &p.TLS, r.tlsKeys),
		optional("link", &p.Link, r.linkKeys),
		records("masters", &p.Masters, masterKeys, readMaster),
	}
}

func masterKeys(m *config.Master) []key {
	return []key{
		scalar("address", &m.Host, verbatim),
		scalar("ret_port", &m.RetPort, parsePort),
		scalar("publish_port", &m.PublishPort, parsePort),
		scalar("weight", &m.Weight, atLeast(1)),
	}
}

func (r *reader) tlsKeys(t *config.TLS) []key {
	return []key{
		scalar("cert", &t.Cert, r.parsePath),
		scalar("key", &t.Key, r.parsePath),
		scalar("client_ca", &t.ClientCA, r.parsePath),
		scalar("master_ca", &t.MasterCA, r.parsePath),
		scalar("master_name", &t.MasterName, address.Host),
		scalar("client_cert", &t.ClientCert, r.parsePath),
		scalar("client_key", &t.ClientKey, r.parsePath),
		scalar("vouch_for_any_minion", &t.VouchForAnyMinion, parseBool),
	}
}

func (r *reader) linkKeys(l *config.Link) []key {
	return []key{
		scalar("port", &l.Port, parsePort),
		scalar("key_file", &l.KeyFile, r.parsePath),
		scalar("drift_after", &l.DriftAfter, parsePeriod),
	}
}

func (r *reader) identityKeys(id *config.Identity) []key {
	return []key{
		scalar("id", &id.ID, parsePrintable),
		scalar("key", &id.Key, r.parsePath),
		scalar("master_key", &id.MasterKey, r.parsePath),
		scalar("master_sign_key", &id.MasterSignKey, r.parsePath),
		scalar("sign_in_ahead", &id.SignInAhead, parseBool),
		scalar("deep_probe", &id.DeepProbe, parseBool),
	}
}

func (r *reader) sessionKeysKeys(s *config.SessionKeys) []key {
	return []key{
		scalar("master", &s.Master, parseMasterName),
		scalar("path", &s.Path, r.parsePath),
	}
}

func (r *reader) routeKeys(route *config.Route) []key {
	return []key{
		scalar("type", &route.Type, parseRouteType),
		scalar("name", &route.Name, parsePrintable),
		list("url", &r.urlsOf(route).values, parseURL),
		list("url_file", &r.urlsOf(route).files, r.parsePath),
		scalar("min_severity", &route.MinSeverity, parseSeverity),
		list("ignore", &route.Ignore, verbatim),
		labels("labels", &route.Labels),
		scalar("heartbeat", &route.Heartbeat, parseBool),
		scalar("timeout", &route.Timeout, parsePeriod),
		section("basic_auth",
			scalar("username", &route.Username, parsePrintable),
			scalar("password", &route.Password.Value, parseSecret),
			scalar("password_file", &route.Password.File, r.parsePath),
		),
		scalar("bearer_token", &route.BearerToken.Value, parseSecret),
		scalar("bearer_token_file", &route.BearerToken.File, r.parsePath),
		section("tls",
			scalar("ca", &route.TLS.CA, r.parsePath),
			scalar("cert", &route.TLS.Cert, r.parsePath),
			scalar("key", &route.TLS.Key, r.parsePath),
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
