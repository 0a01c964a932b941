// Package transports says how Salt's transports differ, for all the code that
// needs to know and must not ask which one it has.
package transports

// Traits are what Salt does on one transport.
type Traits struct {
	// Name is the transport's in Salt's config, in saltweir's, and in reports.
	Name string
	// TLS says that Salt's ssl setting applies.
	TLS bool
	// Pings says that a peer's socket answers a ping, however busy its workers are.
	Pings bool
	// ClearIDs says that a subscriber can be asked for its minion's id.
	ClearIDs bool
	// PerMinion says that a master targets publishes by connection, and knows a
	// connection by an encrypted message in which the subscriber gives its id.
	PerMinion bool
	// SubscribesOnce says that a minion whose publish connection closes gets no job until it is restarted.
	SubscribesOnce bool
}

// The transports.
var (
	ZeroMQ = Traits{Name: "zeromq", Pings: true, ClearIDs: true}
	TCP    = Traits{Name: "tcp", TLS: true, PerMinion: true}
	WS     = Traits{Name: "ws", TLS: true, SubscribesOnce: true}
)

var all = []Traits{ZeroMQ, TCP, WS}

// Names returns the name of each transport, with Salt's default first.
func Names() (names []string) {
	for _, t := range all {
		names = append(names, t.Name)
	}
	return names
}

// Named returns the Traits of a transport. An unknown one has none.
func Named(name string) Traits {
	for _, t := range all {
		if t.Name == name {
			return t
		}
	}
	return Traits{}
}
