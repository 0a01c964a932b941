package standin

import (
	"cmp"
	"context"
	"errors"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// aesKey is the shared key or a session key.
type aesKey struct {
	*saltcrypt.Crypticle
	text      string
	signature []byte // of the shared key only
}

func newAESKey() *aesKey {
	text := saltcrypt.NewKeyString()
	crypticle, _ := saltcrypt.NewCrypticle(text) // a new key is valid
	return &aesKey{Crypticle: crypticle, text: text}
}

func (m *Master) answer(ctx context.Context, request pack.Value) []byte {
	switch load := request.Get("load"); {
	case request.Get("enc").Is("aes"):
		return m.answerEncrypted(ctx, request.Get("id").Text(), load.Content())
	case load.Get("cmd").Is("ping"):
		return load
	case load.Get("cmd").Is("_auth"):
		if reply, err := m.signIn(ctx, load); err == nil {
			return reply
		}
	}
	return envelope.BadLoad
}

func (m *Master) begin(ctx context.Context, load pack.Value) {
	if m.config.Work != nil {
		m.config.Work(ctx, Request{Minion: load.Get("id").Text(), Command: load.Get("cmd").Text(), Load: load})
	}
}

// answerEncrypted answers every command with true.
func (m *Master) answerEncrypted(ctx context.Context, id string, sealed []byte) []byte {
	session, ok := m.sessions.Load(id)
	if !ok {
		return envelope.BadLoad
	}
	key := session.(*aesKey)
	plain, err := key.Open(sealed, "")
	if err != nil {
		return envelope.BadLoad
	}
	load := envelope.Parse(plain)
	m.begin(ctx, load)
	return encode(key.Seal(encode(true), load.Get("nonce").Text()))
}

func (m *Master) signIn(ctx context.Context, load pack.Value) ([]byte, error) {
	m.begin(ctx, load)
	id, decision := load.Get("id").Text(), Accept
	if m.config.Decide != nil {
		decision = m.config.Decide(id)
	}
	reply := fields{"ret": decision == Pend}
	if decision == Accept && len(load.Get("pub").Content()) > 0 {
		var err error
		if reply, err = m.keysFor(id, load); err != nil {
			return nil, err
		}
	}
	reply["nonce"] = load.Get("nonce").Text()
	signed := encode(reply)
	signature, err := m.config.Key.Sign(signed, saltcrypt.Signing(load.Get("sig_algo").Text()))
	return encode(fields{"enc": "clear", "load": signed, "sig": signature}), err
}

func (m *Master) keysFor(id string, load pack.Value) (fields, error) {
	public, err := saltcrypt.ParsePublicKey(load.Get("pub").Content())
	if err != nil {
		return nil, err
	}
	algorithm := saltcrypt.Encryption(load.Get("enc_algo").Text())
	shared := m.shared.Load()
	session, _ := m.sessions.LoadOrStore(id, newAESKey())
	secrets := map[string][]byte{"aes": []byte(shared.text), "session": []byte(session.(*aesKey).text)}
	if token, ok := load.Get("token").Bytes(); ok {
		// As in Salt, a token meant for another master's key is left out.
		if token, err := m.config.Key.Decrypt(token, algorithm); err == nil {
			secrets["token"] = token
		}
	}
	port := cmp.Or(m.config.AdvertisedPort, m.PublishPort())
	reply := fields{"enc": "pub", "pub_key": m.config.Key.Public().PEM(), "publish_port": port, "sig": shared.signature}
	for name, secret := range secrets {
		wrapped, failed := public.Encrypt(secret, algorithm)
		reply[name], err = wrapped, errors.Join(err, failed)
	}
	return reply, err
}
