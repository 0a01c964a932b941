package identity

import (
	"context"
	"errors"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/report"
)

// Send gives a master a request, and returns its reply.
type Send func(ctx context.Context, request []byte) (reply []byte, err error)

// Failure is a sign-in that the master answered, to no avail. Its text is a
// clause about the master, and quotes nothing of the reply.
type Failure struct {
	State  report.IdentityState
	Detail string
}

func (f *Failure) Error() string { return f.Detail }

func refused(detail string) error { return &Failure{report.IdentityRefused, detail} }

func distrusted(detail string) error { return &Failure{report.IdentityDistrusted, detail} }

type algorithm struct {
	encryption saltcrypt.Encryption
	signing    saltcrypt.Signing
}

// Old masters know only the first, and those in FIPS mode only the second.
var algorithms = []algorithm{
	{saltcrypt.OAEPSHA1, saltcrypt.PKCS1v15SHA1},
	{saltcrypt.OAEPSHA224, saltcrypt.PKCS1v15SHA224},
}

var errAlgorithm = refused("it takes none of the encryption and signing algorithms of Salt's minions")

// Session is what an accepted sign-in gives.
type Session struct {
	Shared   *saltcrypt.Crypticle // the master's AES key
	own      *saltcrypt.Crypticle // for requests
	protocol int
	identity *Identity
}

// SignIn signs in to one master. Any error but that of send is a *Failure.
//
// A master gives every sign-in of an id the same session key until that is a
// day old, so the host's minion keeps its own.
func (i *Identity) SignIn(ctx context.Context, send Send) (*Session, error) {
	for _, a := range algorithms {
		nonce := saltcrypt.NewNonce()
		reply, err := send(ctx, encode(fields{"enc": "clear", "version": 3, "load": fields{
			"cmd": "_auth", "id": i.ID, "pub": i.key.Public().PEM(), "nonce": nonce,
			"enc_algo": a.encryption, "sig_algo": a.signing,
		}}))
		if err != nil {
			return nil, err
		}
		if session, err := i.readReply(envelope.Parse(reply), nonce, a); !errors.Is(err, errAlgorithm) {
			return session, err
		}
	}
	return nil, errAlgorithm
}

func (i *Identity) readReply(reply pack.Value, nonce string, a algorithm) (*Session, error) {
	signed := reply.Get("load").Content()
	load := envelope.Parse(signed)
	if load == nil {
		load = reply.Get("load")
	}
	// A refusal is taken unchecked: whoever could forge one could as well stay silent.
	pem, accepted := load.Get("pub_key").Bytes()
	if !accepted {
		return nil, refusal(load)
	}
	master, err := saltcrypt.ParsePublicKey(pem)
	switch {
	case err != nil:
		return nil, distrusted("its reply holds no usable public key")
	case master.Verify(signed, reply.Get("sig").Content(), a.signing) != nil:
		return nil, distrusted("its reply is not signed with the key that it shows")
	case !load.Get("nonce").Is(nonce):
		return nil, distrusted("its reply is to another auth")
	}
	if err := i.trust.believe(master, pem, load.Get("pub_sig").Content()); err != nil {
		return nil, distrusted(err.Error())
	}

	s := &Session{identity: i, protocol: 2}
	text, err := i.key.Decrypt(load.Get("aes").Content(), a.encryption)
	if err == nil && master.VerifyKeyString(string(text), load.Get("sig").Content()) == nil {
		s.Shared, _ = saltcrypt.NewCrypticle(string(text))
	}
	s.own = s.Shared
	if wrapped, ok := load.Get("session").Bytes(); ok {
		text, _ = i.key.Decrypt(wrapped, a.encryption)
		s.own, _ = saltcrypt.NewCrypticle(string(text))
		s.protocol = 3
	}
	if s.Shared == nil || s.own == nil {
		return nil, distrusted("the AES key in its reply is not signed by it, or is not for this key")
	}
	return s, nil
}

func refusal(load pack.Value) error {
	ret := load.Get("ret")
	switch pending, decided := ret.Bool(); {
	case load.Get("cluster_retry") != nil:
		return refused("its cluster is not ready")
	case decided && pending:
		return refused("it holds the key pending")
	case decided:
		return refused("it rejects the key, or knows that id by another")
	case ret.Is("full"):
		return refused("it has reached its max_minions")
	case ret.Is("bad enc algo"), ret.Is("bad sig algo"):
		return errAlgorithm
	default:
		return refused("it answers the auth with an error; its log says why")
	}
}
