package identity

import (
	"context"
	"errors"
	"time"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/report"
)

// ErrStale says that a master no longer takes a Session.
var ErrStale = errors.New(`it answers "bad load"`)

// Probe asks the file server which environments it serves. That fires no event
// and logs nothing. Any error but that of send is a clause about the master.
func (s *Session) Probe(ctx context.Context, send Send) error {
	nonce := saltcrypt.NewNonce()
	load := fields{"cmd": "_file_envs", "nonce": nonce}
	// An older master hands all of the load to the file server, which fails on these.
	if s.protocol >= 3 {
		load["id"], load["ts"], load["tok"] = s.identity.ID, time.Now().Unix(), s.identity.token()
	}
	reply, err := send(ctx, encode(fields{"enc": "aes", "version": s.protocol, "id": s.identity.ID, "load": s.own.Seal(encode(load), "")}))
	if err != nil {
		return err
	}
	answer := envelope.Parse(reply)
	if answer.Is("bad load") {
		return ErrStale
	}
	if plain, err := s.own.Open(answer.Content(), nonce); err == nil {
		for range envelope.Parse(plain).Items() {
			return nil
		}
	}
	return errors.New("its file server answers with an error, or serves no environment")
}

// Ahead returns a publish that holds no job. A minion that cannot decrypt it
// signs in, and then ignores it. It has no serial, so it takes none from a job.
//
// A syndic forwards whatever it is sent, and would fail on this, unless the
// master_id is its own: which is 1 if it sets none.
func Ahead(key *saltcrypt.Crypticle) []byte {
	return encode(fields{"enc": "aes", "load": key.Seal(encode(fields{"master_id": 1}), "")})
}

// Name is what a tcp subscriber tells a master of itself.
type Name struct {
	ID      string
	plain   []byte // holds its token, which is never read
	version int64
}

// ReadName opens the message in which a tcp subscriber names itself.
func ReadName(message []byte, key *saltcrypt.Crypticle) (*Name, bool) {
	outer := envelope.Parse(message)
	plain, err := key.Open(outer.Get("load").Content(), "")
	if err != nil {
		return nil, false
	}
	id := envelope.Parse(plain).Get("id").Text()
	version, _ := outer.Get("version").Uint()
	return &Name{ID: id, plain: plain, version: version}, id != "" && len(id) <= report.MaxText
}

// For returns the message as the subscriber would send it to the master that has this key.
func (n *Name) For(key *saltcrypt.Crypticle) []byte {
	return encode(fields{"enc": "aes", "version": n.version, "load": key.Seal(n.plain, "")})
}
