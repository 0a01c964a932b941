package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// signInDelay is how long Salt 3008 waits before each sign-in.
const signInDelay = 100 * time.Millisecond

var (
	errPending  = errors.New("the minion's key is not accepted yet")
	errRejected = errors.New("the master has rejected the minion's key")
)

// credentials is what an accepted sign-in gives.
type credentials struct {
	protocol    int
	publishPort uint16
	shared      *saltcrypt.Crypticle // for publishes
	// session returns the key for requests. It costs an RSA decryption, which
	// waits until it is needed, so as not to slow the master down in a storm.
	session func() (*saltcrypt.Crypticle, error)
}

// attempt is a sign-in under way. All who need one meanwhile share its outcome.
type attempt struct {
	done chan struct{}
	err  error
}

func (m *Minion) signIn(ctx context.Context) error {
	a := &attempt{done: make(chan struct{})}
	for !m.attempt.CompareAndSwap(nil, a) {
		if other := m.attempt.Load(); other != nil {
			select {
			case <-other.done:
				return other.err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	m.report(SigningIn, "", nil)
	switch a.err = m.authenticate(ctx); {
	case a.err == nil:
		m.report(SignedIn, "", nil)
	case errors.Is(a.err, errRejected):
		m.report(Rejected, "", a.err)
		m.stop()
	case ctx.Err() == nil:
		m.report(SignInFailed, "", a.err)
	}
	m.attempt.Store(nil)
	close(a.done)
	return a.err
}

// authenticate has a connection of its own, as in Salt.
func (m *Minion) authenticate(ctx context.Context) error {
	c := newChannel(m)
	defer c.retire()
	for wait := signInDelay; ; wait = m.patience().Acceptance {
		if err := pause(ctx, wait); err != nil {
			return err
		}
		nonce := saltcrypt.NewNonce()
		reply, err := m.askToSignIn(ctx, c, m.signInRequest(nonce))
		if err == nil {
			err = m.readSignInReply(reply, nonce)
		}
		if errors.Is(err, errStray) {
			m.report(StrayReply, "", err)
		}
		if !errors.Is(err, errPending) {
			return err
		}
		m.report(Pending, "", nil)
	}
}

func (m *Minion) signInRequest(nonce string) []byte {
	keys := m.fleet.keys
	load := Load{"cmd": "_auth", "id": m.id, "pub": keys.publicPEM, "nonce": nonce, "enc_algo": encryption, "sig_algo": signing}
	// The token costs a master an RSA decryption, so a fair storm needs it.
	if _, challenge := keys.pinned(); challenge != nil {
		load["token"] = m.fleet.wire.blob(challenge)
	}
	protocol := 3
	if creds := m.credentials.Load(); creds != nil {
		protocol = creds.protocol
	}
	return encode(Load{"enc": "clear", "load": load, "version": protocol})
}

func (m *Minion) askToSignIn(ctx context.Context, c *channel, request []byte) (reply pack.Value, err error) {
	for range m.patience().SignInTries {
		if reply, err = c.ask(ctx, request, m.patience().SignIn, func() {}); err == nil || ctx.Err() != nil {
			break
		}
		if errors.Is(err, errTimeout) {
			m.report(SignInTimedOut, "", err)
		}
	}
	return reply, err
}

func (m *Minion) readSignInReply(reply pack.Value, nonce string) error {
	keys := m.fleet.keys
	signed := reply.Get("load").Content()
	load := envelope.Parse(signed)
	if isCiphertext(reply) {
		return fmt.Errorf("%w: a sign-in got an encrypted one", errStray)
	}
	if load == nil {
		return fmt.Errorf("the master answered a sign-in with %.80q", []byte(reply))
	}
	if pem, accepted := load.Get("pub_key").Bytes(); accepted {
		if err := keys.pin(pem); err != nil {
			return err
		}
	}
	master, _ := keys.pinned()
	if master != nil && master.Verify(signed, reply.Get("sig").Content(), signing) != nil {
		return errors.New("the sign-in reply is not signed with the master's key")
	}
	switch pending, hasRet := load.Get("ret").Bool(); {
	case !load.Get("nonce").Is(nonce):
		return fmt.Errorf("%w: the sign-in reply has another nonce", errStray)
	case hasRet && pending:
		return errPending
	case hasRet:
		return errRejected
	case load.Get("pub_key") == nil:
		return fmt.Errorf("the master answered a sign-in with %.80q", load.Get("ret").Text())
	}

	shared, err := keys.sharedKey(load)
	if err != nil {
		return err
	}
	port, _ := load.Get("publish_port").Uint()
	creds := &credentials{protocol: 3, publishPort: uint16(port), shared: shared}
	if wrapped, ok := load.Get("session").Bytes(); ok {
		creds.session = sync.OnceValues(func() (*saltcrypt.Crypticle, error) { return keys.unwrap(wrapped) })
	} else {
		// The master is too old for session keys, so be a minion of its age.
		creds.protocol, creds.session = 2, func() (*saltcrypt.Crypticle, error) { return shared, nil }
	}
	m.credentials.Store(creds)
	return nil
}
