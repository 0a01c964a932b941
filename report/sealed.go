package report

import "github.com/saltweir/saltweir/internal/salt/saltcrypt"

// These events carry secrets. The proxy makes them only if Options.Secrets is
// set, and their one reader passes neither on.

// Sealed stands in for the report of an encrypted message, and adds the message.
type Sealed struct {
	Event    Event  // a *Request or a *Publish
	Envelope []byte // the msgpack map whose load is the ciphertext; shared, so never changed
}

// SharedKey is a master's AES key, as saltweir's identity has just learnt it.
// It opens that master's publishes, and its requests before protocol 3. A
// publish under a new key comes before the key does.
type SharedKey struct {
	Master string
	Key    *Key
}

// Key is one of Salt's AES keys. Its Open method decrypts the load of an envelope.
type Key = saltcrypt.Crypticle

func (*Sealed) event()    {}
func (*SharedKey) event() {}
