// Package config holds saltweir's settings as values. Start from [Default] and
// [DefaultPool], fill in the masters, and hand the result to proxy.New.
package config

import (
	"cmp"
	"log/slog"
	"net/netip"
	"time"
)

// Config is a whole configuration. Comments name the YAML keys.
type Config struct {
	Admin           string        // admin: HOST:PORT
	AdminWebConfig  string        // admin_web_config: exporter-toolkit's file, for TLS and basic auth
	AdminHosts      []string      // admin_hosts: further names that a loopback admin port answers to
	StateDir        string        // state_dir
	ShutdownTimeout time.Duration // shutdown_timeout
	Log             Log           // log
	DNS             DNS           // dns
	Health          Health        // health
	Admission       Admission     // admission
	Limits          Limits        // limits
	Presence        Presence      // presence
	Journal         Journal       // journal
	Readiness       Readiness     // readiness
	Identity        *Identity     // identity: nil is keyless
	SessionKeys     []SessionKeys // session_keys
	Pools           []Pool        // pools
	Alerts          Alerts        // alerts

	// AdminOrigin is where Admin was set, or would be: "saltweir.yaml:1",
	// "saltweir.yaml" or "--admin". A message about that address begins with it.
	AdminOrigin string
}

// Log says what is logged, and how.
type Log struct {
	Level  slog.Level // level: debug, info, warn or error
	Format string     // format: text or json
}

// DNS says how masters' names are resolved.
type DNS struct {
	Servers []string      // servers: IP:PORT each; empty for those of resolv.conf
	MinTTL  time.Duration // min_ttl
	MaxTTL  time.Duration // max_ttl
	IPv6    bool          // ipv6: use a name's IPv6 addresses even if it has IPv4 ones
}

// Health says when a master counts as down, and as up again.
type Health struct {
	Interval      time.Duration // interval: between PINGs, and between redials
	Silence       time.Duration // silence: of either port; at least twice the interval
	WorkerSilence time.Duration // worker_silence: with no reply to any request
	BusySilence   time.Duration // busy_silence: the same, while workers may be busy with our requests; worker_silence if less
	Rise          int           // rise: good probes before a master that was down is up
}

// Admission bounds the requests that wait for one master, or for any master.
type Admission struct {
	QueueLength int           // queue_length
	QueueSize   int64         // queue_size: bytes
	Hold        time.Duration // hold: how long a request may wait unsent
	KeepSize    int64         // keep_size: bytes of requests that their minions gave up on; 0 keeps none
	KeepAge     time.Duration // keep_age: how long such a request is kept
}

// Limits bounds what peers can make saltweir do.
type Limits struct {
	MessageSize           int64         // message_size: bytes
	Frames                int           // frames: per zeromq message; at least 2
	Nesting               int           // nesting: of msgpack maps and lists; at least 4
	HandshakeTime         time.Duration // handshake_time
	MessageTime           time.Duration // message_time: to finish a message once begun, in either direction
	Connections           int           // connections
	ConnectionsPerAddress int           // connections_per_address
	SubscriberQueue       int64         // subscriber_queue: bytes
	Buffered              int64         // buffered: bytes in all; at least twice message_size
}

// Presence says when a minion is lost, and how long it is remembered.
type Presence struct {
	Grace        time.Duration // grace: from a minion's leaving until it is lost
	StartupGrace time.Duration // startup_grace: for minions to come back after saltweir starts
	ForgetAfter  time.Duration // forget_after: of absence; 0 is "never"
	MaxMinions   int           // max_minions: in the roster
}

// Journal bounds the record of events.
type Journal struct {
	MaxEvents int           // max_events: of each class
	MaxAge    time.Duration // max_age
}

// Readiness says how standbys are checked.
type Readiness struct {
	Enabled  bool          // enabled
	Rate     int           // rate: checks a second, for each master
	Interval time.Duration // interval: after which a good answer is checked again
}

// Identity is the minion as which saltweir signs in. Its files have not been read.
type Identity struct {
	ID            string // id
	Key           string // key: the minion's private key
	MasterKey     string // master_key: it need not exist; empty only if MasterSignKey is set
	MasterSignKey string // master_sign_key: for masters with master_sign_pubkey
	SignInAhead   bool   // sign_in_ahead
	DeepProbe     bool   // deep_probe

	// Origin is where identity was set: "saltweir.yaml:7".
	Origin string
}

// SessionKeys is a folder of a master's session keys. It has not been read.
type SessionKeys struct {
	Master string // master: HOST or HOST:RET_PORT; empty for every master.
	Path   string // path

	// Origin is where the entry was set: "saltweir.yaml:7".
	Origin string
}

// The transports, policies and placement keys of a Pool.
const (
	ZeroMQ = "zeromq"
	TCP    = "tcp"
	WS     = "ws"

	Failover = "failover"
	Lane     = "lane"
	Spread   = "spread"

	ByAddress = "address"
	ByID      = "id"
)

// Pool is a pair of listening ports and the masters behind them.
type Pool struct {
	Name          string         // name
	Listen        netip.Addr     // listen: "::" serves IPv4 too
	PublishPort   uint16         // publish_port
	RetPort       uint16         // ret_port
	PortOffset    int            // port_offset: added to both where the pool listens
	Transport     string         // transport
	Policy        string         // policy
	PlaceBy       string         // place_by: spread only
	FailbackAfter time.Duration  // failback_after: failover only; 0 is "never"
	MaxInFlight   int            // max_in_flight: per master; 0 is "auto"
	RestartReplay time.Duration  // restart_replay: how long after the start publishes are kept; 0 is off
	SubscriberIDs bool           // subscriber_ids: learn a zeromq subscriber's id by the ZMTP 2.0 handshake
	AllowCommands []string       // allow_commands: clear commands besides _auth and ping
	AllowNetworks []netip.Prefix // allow_networks: empty allows all
	ProxyProtocol []netip.Prefix // proxy_protocol_from: peers that must open with a PROXY header
	TLS           *TLS           // tls: tcp only
	Link          *Link          // link: nil is off
	Masters       []Master       // masters: most preferred first

	// Origin is where Listen was set, or would be: "saltweir.yaml:7" or
	// "--listen". A message about the pool's ports begins with it.
	Origin string
}

// Master is one entry of a pool's masters: HOST, HOST:RET_PORT, or a map.
type Master struct {
	Host        string // address: an IP address, a name, or an SRV name (it starts with "_")
	RetPort     uint16 // ret_port: the pool's unless given; an SRV record's port overrides it
	PublishPort uint16 // publish_port: the pool's unless given
	Weight      int    // weight: spread only; 1 unless given
}

// TLS is Salt's ssl setting, on both sides of a pool.
type TLS struct {
	Cert       string // cert: shown to minions
	Key        string // key
	ClientCA   string // client_ca: if set, minions must show a certificate that it signed
	MasterCA   string // master_ca: verifies masters; required
	MasterName string // master_name: expected in masters' certificates; by default a master's address or name
	ClientCert string // client_cert: shown to masters
	ClientKey  string // client_key
	// VouchForAnyMinion (vouch_for_any_minion) allows client_cert without client_ca.
	VouchForAnyMinion bool
}

// Alerts says where findings are sent.
type Alerts struct {
	Instance   string            // instance: empty for the host's name
	Labels     map[string]string // labels
	RunbookURL string            // runbook_url
	StatusURL  string            // status_url
	Routes     []Route           // routes
}

// The types of a Route.
const (
	Alertmanager = "alertmanager"
	Webhook      = "webhook"
	Slack        = "slack"
)

// Route is one receiver of alerts, or a cluster of them.
type Route struct {
	Name        string            // name: by default its type
	Type        string            // type
	URLs        []Secret          // url and url_file: each is sent every alert
	MinSeverity string            // min_severity
	Ignore      []string          // ignore: codes of findings, which are not checked here
	Labels      map[string]string // labels
	Heartbeat   bool              // heartbeat: alertmanager only
	Timeout     time.Duration     // timeout
	Username    string            // basic_auth.username
	Password    Secret            // basic_auth.password or password_file
	BearerToken Secret            // bearer_token or bearer_token_file
	TLS         RouteTLS          // tls

	// Origin is where the route was set: "saltweir.yaml:7".
	Origin string
}

// RouteTLS says how an https receiver is verified, and what it is shown.
type RouteTLS struct {
	CA         string // ca: replaces the system's
	Cert       string // cert
	Key        string // key
	ServerName string // server_name
}

// Secret is a value, or the file that holds it. At most one is set.
type Secret struct{ Value, File string }

// String keeps the value out of whatever prints a Config.
func (s Secret) String() string { return cmp.Or(s.File, "<secret>") }

const day = 24 * time.Hour

// Default returns the settings that apply where nothing else is said. It has no pool.
func Default() Config {
	return Config{
		Admin:           "127.0.0.1:4580",
		StateDir:        "/var/lib/saltweir",
		ShutdownTimeout: 10 * time.Second,
		Log:             Log{Level: slog.LevelInfo, Format: "text"},
		DNS:             DNS{MinTTL: time.Second, MaxTTL: 30 * time.Second},
		Health: Health{
			Interval:      500 * time.Millisecond,
			Silence:       2 * time.Second,
			WorkerSilence: 30 * time.Second,
			BusySilence:   3 * time.Minute,
			Rise:          3,
		},
		Admission: Admission{QueueLength: 100_000, QueueSize: 512 << 20, Hold: time.Minute, KeepSize: 256 << 20, KeepAge: time.Hour},
		Limits: Limits{
			MessageSize:           256 << 20,
			Frames:                8,
			Nesting:               64,
			HandshakeTime:         30 * time.Second,
			MessageTime:           5 * time.Minute,
			Connections:           500_000,
			ConnectionsPerAddress: 30_000,
			SubscriberQueue:       64 << 20,
			Buffered:              1 << 30,
		},
		Presence:  Presence{Grace: 15 * time.Second, StartupGrace: 30 * time.Second, ForgetAfter: 30 * day, MaxMinions: 250_000},
		Journal:   Journal{MaxEvents: 20_000, MaxAge: 30 * day},
		Readiness: Readiness{Enabled: true, Rate: 50, Interval: time.Hour},
		Alerts:    Alerts{RunbookURL: "file:///usr/share/doc/saltweir/runbook.md"},
	}
}

// DefaultPool returns a pool's settings where nothing else is said. It has no master.
func DefaultPool() Pool {
	return Pool{
		Name:          "default",
		Listen:        netip.IPv4Unspecified(),
		PublishPort:   4505,
		RetPort:       4506,
		Transport:     ZeroMQ,
		Policy:        Failover,
		PlaceBy:       ByAddress,
		RestartReplay: 30 * time.Second,
		SubscriberIDs: true,
	}
}
