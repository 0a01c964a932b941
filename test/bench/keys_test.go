//go:build integration

package bench

import (
	"os"
	"path/filepath"

	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

const hostID = "weir.example.org"

// giveKeys sets identity and session_keys.
func (s *site) giveKeys() {
	key, sessions := filepath.Join(s.lab.Dir, "minion.pem"), filepath.Join(s.lab.Dir, "sessions")
	check(s.b, os.WriteFile(key, []byte(s.lab.NewKey().Private), 0o600))
	check(s.b, os.Mkdir(sessions, 0o700))
	for _, m := range s.minions {
		check(s.b, os.WriteFile(filepath.Join(sessions, m.id), []byte(m.sessionKey), 0o600))
	}
	s.saltweir.Settings["identity"] = lab.Settings{"id": hostID, "key": key}
	s.saltweir.Settings["session_keys"] = []lab.Settings{{"path": sessions}}
}

func (s *site) awaitIdentity() {
	s.lab.Eventually("saltweir to sign in", func() bool {
		identity := s.saltweir.Status().Pools[0].Masters[0].Identity
		return identity != nil && identity.State == report.IdentityAccepted
	})
}

// opened returns the part of all requests that saltweir decrypted. It skips those beyond its budget.
func (s *site) opened() float64 {
	const name, requests = "saltweir_decryptions_total", `message="request"`
	s.lab.Eventually("saltweir to work off the requests", func() bool { return s.saltweir.Metric(name, requests) >= float64(s.replies.Load()) })
	opened := s.saltweir.Metric(name, requests, `result="opened"`)
	if opened == 0 {
		s.b.Fatal("saltweir decrypted no request")
	}
	return opened / s.saltweir.Metric(name, requests)
}

// acceptHost answers the one sign-in whose reply is read.
func acceptHost(load pack.Value) []byte {
	key, public := canned().key, must(saltcrypt.ParsePublicKey(load.Get("pub").Content()))
	encryption := saltcrypt.Encryption(load.Get("enc_algo").Text())
	wrap := func(secret []byte) []byte { return must(public.Encrypt(secret, encryption)) }
	reply := fields{
		"enc": "pub", "pub_key": key.Public().PEM(), "publish_port": 4505, "nonce": load.Get("nonce").Text(),
		"aes": wrap([]byte(canned().aes)), "sig": key.SignKeyString(canned().aes), "session": wrap([]byte(saltcrypt.NewKeyString())),
	}
	if token, ok := load.Get("token").Bytes(); ok {
		reply["token"] = wrap(must(key.Decrypt(token, encryption)))
	}
	signed := encode(reply)
	signature := must(key.Sign(signed, saltcrypt.Signing(load.Get("sig_algo").Text())))
	return zmtp.AppendFrame(nil, encode(fields{"enc": "clear", "load": signed, "sig": signature}), false)
}
