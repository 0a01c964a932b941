package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

const (
	requestTries = 3
	// A minion takes a shorter text for ciphertext under another key, and signs
	// in. On a longer one it trips, and only tries again.
	shortReply = 32
)

// Request sends an encrypted request, such as Load{"cmd": "_file_envs"} or a
// "_pillar" with its "grains", and returns the decrypted reply. It waits until
// the minion has started, and until its earlier requests have ended.
func (m *Minion) Request(ctx context.Context, load Load) (pack.Value, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.life, cancel)()
	select {
	case <-m.started:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return m.send(ctx, load, m.patience().Request, requestTries)
}

// send makes up to tries tries. One try is: send; and if the key was wrong, sign
// in and send once more.
func (m *Minion) send(ctx context.Context, load Load, timeout time.Duration, tries int) (reply pack.Value, err error) {
	for range tries {
		if reply, err = m.transfer(ctx, load, timeout); errors.Is(err, saltcrypt.ErrWrongKey) {
			m.report(BadLoad, "", err)
			if err = m.signIn(ctx); err == nil {
				reply, err = m.transfer(ctx, load, timeout)
			}
		}
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return reply, err
}

func (m *Minion) transfer(ctx context.Context, load Load, timeout time.Duration) (pack.Value, error) {
	creds := m.credentials.Load()
	key, err := creds.session()
	if err != nil {
		return nil, fmt.Errorf("the session key: %w", err)
	}
	nonce := saltcrypt.NewNonce()
	inner := Load{"id": m.id, "nonce": nonce}
	outer := Load{"enc": "aes", "version": creds.protocol}
	if creds.protocol >= 3 {
		inner["ts"], inner["tok"] = time.Now().Unix(), m.fleet.keys.tok
		outer["id"], outer["enc_algo"], outer["sig_algo"] = m.id, encryption, signing
	}
	maps.Copy(inner, load)
	packed, err := msgpack.Marshal(inner)
	if err != nil {
		return nil, err
	}
	outer["load"] = m.fleet.wire.blob(key.Seal(packed, ""))

	reply, err := m.requests.ask(ctx, encode(outer), timeout, func() {
		if jid, _ := load["jid"].(string); load["cmd"] == "_return" {
			m.report(ReturnSent, jid, nil)
		}
	})
	if errors.Is(err, errTimeout) {
		m.report(TimedOut, "", err)
	}
	if err != nil {
		return nil, err
	}
	value, err := m.openReply(reply, key, nonce)
	if errors.Is(err, errStray) {
		m.report(StrayReply, "", err)
	}
	return value, err
}

func (m *Minion) openReply(reply pack.Value, key *saltcrypt.Crypticle, nonce string) (pack.Value, error) {
	if wrapped, isPillar := reply.Get("key").Bytes(); isPillar {
		return m.openPillar(wrapped, reply.Get("pillar").Content(), nonce)
	}
	if _, signed := reply.Get("load").Bytes(); signed {
		return nil, fmt.Errorf("%w: it answers a sign-in", errStray)
	}
	sealed, ok := reply.Bytes()
	if !ok || len(sealed) >= shortReply && isASCII(sealed) {
		return nil, fmt.Errorf("the master answered %.80q", []byte(reply))
	}
	plain, err := key.Open(sealed, nonce)
	if err != nil && isCiphertext(reply) {
		err = fmt.Errorf("%w: %w", errStray, err)
	}
	return envelope.Parse(plain), err
}

// openPillar reads a reply that has a key of its own.
func (m *Minion) openPillar(wrapped, sealed []byte, nonce string) (pack.Value, error) {
	key, err := m.fleet.keys.unwrap(wrapped)
	if err != nil {
		return nil, fmt.Errorf("the pillar's key: %w", err)
	}
	plain, err := key.Open(sealed, "")
	if err != nil {
		return nil, err
	}
	signed := envelope.Parse(envelope.Parse(plain).Get("data").Content())
	if !signed.Get("nonce").Is(nonce) {
		return nil, fmt.Errorf("%w: the pillar has another nonce", errStray)
	}
	return signed.Get("pillar"), nil
}

func isCiphertext(reply pack.Value) bool {
	sealed, _ := reply.Bytes()
	return len(sealed) >= shortReply && !isASCII(sealed)
}

func isASCII(b []byte) bool {
	for _, c := range b {
		if c >= 0x80 {
			return false
		}
	}
	return true
}
