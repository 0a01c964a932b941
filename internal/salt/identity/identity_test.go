package identity

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/report"
)

// These tests bend a master's reply in ways that real Salt cannot be made to.
// test/scenarios signs in to real masters.

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

var (
	minionPEM = sync.OnceValue(func() []byte {
		return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(must(rsa.GenerateKey(rand.Reader, 2048)))})
	})
	masterKey = sync.OnceValue(func() *saltcrypt.PrivateKey { return must(saltcrypt.GenerateKey()) })
	otherKey  = sync.OnceValue(func() *saltcrypt.PrivateKey { return must(saltcrypt.GenerateKey()) })
)

func write(t *testing.T, path, content string, mode os.FileMode) string {
	t.Helper()
	if err := errors.Join(os.WriteFile(path, []byte(content), mode), os.Chmod(path, mode)); err != nil {
		t.Fatal(err)
	}
	return path
}

func newSettings(t *testing.T) config.Identity {
	dir := t.TempDir()
	return config.Identity{
		ID: "proxy1", Origin: "saltweir.yaml:3",
		Key: write(t, filepath.Join(dir, "minion.pem"), string(minionPEM()), 0o400), MasterKey: filepath.Join(dir, minionPin),
	}
}

type master struct {
	key    *saltcrypt.PrivateKey
	signer *saltcrypt.PrivateKey // of the reply, if not key
	aes    string
	fips   bool
	bend   func(load fields)
	envs   any
}

func newMaster(key *saltcrypt.PrivateKey) *master {
	return &master{key: key, signer: key, aes: saltcrypt.NewKeyString(), bend: func(fields) {}}
}

func (m *master) crypticle() *saltcrypt.Crypticle { return must(saltcrypt.NewCrypticle(m.aes)) }

func (m *master) send(_ context.Context, request []byte) ([]byte, error) {
	load := envelope.Parse(request).Get("load")
	if sealed, ok := load.Bytes(); ok {
		plain, err := m.crypticle().Open(sealed, "")
		if err != nil {
			return envelope.BadLoad, nil
		}
		return msgpack.Marshal(m.crypticle().Seal(must(msgpack.Marshal(m.envs)), envelope.Parse(plain).Get("nonce").Text()))
	}
	encryption, signing := saltcrypt.Encryption(load.Get("enc_algo").Text()), saltcrypt.Signing(load.Get("sig_algo").Text())
	if m.fips && encryption == saltcrypt.OAEPSHA1 {
		return encode(fields{"enc": "clear", "load": fields{"ret": "bad enc algo"}}), nil
	}
	reply := fields{
		"pub_key": m.key.Public().PEM(), "nonce": load.Get("nonce").Text(), "sig": m.key.SignKeyString(m.aes),
		"aes": must(must(saltcrypt.ParsePublicKey(load.Get("pub").Content())).Encrypt([]byte(m.aes), encryption)),
	}
	m.bend(reply)
	signed := encode(reply)
	return encode(fields{"enc": "clear", "load": signed, "sig": must(m.signer.Sign(signed, signing))}), nil
}

func wantFailure(t *testing.T, err error, state report.IdentityState, detail string) {
	t.Helper()
	var failure *Failure
	if !errors.As(err, &failure) || failure.State != state || !strings.Contains(failure.Detail, detail) {
		t.Errorf("got %v, want %s: %s", err, state, detail)
	}
}

func TestUnusableKeyFilesAreRefusedWithTheRemedy(t *testing.T) {
	for want, spoil := range map[string]func(s *config.Identity){
		"(mode 0644); run `chmod 0400": func(s *config.Identity) { write(t, s.Key+"2", string(minionPEM()), 0o644); s.Key += "2" },
		"(mode 0640); run `chmod 0400": func(s *config.Identity) { write(t, s.Key+"2", string(minionPEM()), 0o640); s.Key += "2" },
		"not a private key in PEM form; name the minion.pem": func(s *config.Identity) {
			s.Key = write(t, s.Key+"2", masterKey().Public().PEM(), 0o400)
		},
		"identity.key: open":        func(s *config.Identity) { s.Key += "2" },
		"is not a file":             func(s *config.Identity) { s.Key += "2"; _ = syscall.Mkfifo(s.Key, 0o400) },
		"identity.master_key: open": func(s *config.Identity) { s.MasterKey += "2" },
		"not a public key":          func(s *config.Identity) { write(t, s.MasterKey, "rubbish", 0o644) },
		"identity.master_sign_key":  func(s *config.Identity) { s.MasterSignKey = s.Key },
	} {
		settings := newSettings(t)
		spoil(&settings)
		if _, err := Load(settings, t.TempDir()); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), settings.Origin) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestOnlyAMasterThatAMinionWouldBelieveGivesAKey(t *testing.T) {
	settings := newSettings(t)
	write(t, settings.MasterKey, masterKey().Public().PEM(), 0o644)
	self := must(Load(settings, t.TempDir()))
	only := func(ret any) func(*master) {
		return func(m *master) { m.bend = func(load fields) { clear(load); load["ret"] = ret } }
	}
	set := func(field string, value any) func(*master) {
		return func(m *master) { m.bend = func(load fields) { load[field] = value } }
	}
	for _, test := range []struct {
		state  report.IdentityState
		detail string
		spoil  func(*master)
	}{
		{report.IdentityAccepted, "", func(*master) {}},
		{report.IdentityAccepted, "", func(m *master) { m.fips = true }},
		{report.IdentityRefused, "pending", only(true)},
		{report.IdentityRefused, "rejects", only(false)},
		{report.IdentityRefused, "max_minions", only("full")},
		{report.IdentityRefused, "with an error", only("anything")},
		{report.IdentityDistrusted, "not the one in " + settings.MasterKey, func(m *master) { m.key, m.signer = otherKey(), otherKey() }},
		{report.IdentityDistrusted, "not signed with the key that it shows", func(m *master) { m.signer = otherKey() }},
		{report.IdentityDistrusted, "another auth", set("nonce", saltcrypt.NewNonce())},
		{report.IdentityDistrusted, "AES key", set("sig", masterKey().SignKeyString("another"))},
		{report.IdentityDistrusted, "AES key", set("session", "rubbish")},
		{report.IdentityDistrusted, "no usable public key", set("pub_key", "rubbish")},
	} {
		m := newMaster(masterKey())
		test.spoil(m)
		session, err := self.SignIn(t.Context(), m.send)
		if test.state != report.IdentityAccepted {
			wantFailure(t, err, test.state, test.detail)
		} else if err != nil || !session.Shared.Equal(m.crypticle()) {
			t.Errorf("got %v, want the master's key", err)
		}
	}
}

func TestFirstMasterIsPinnedUntilTheMinionHasPinnedOne(t *testing.T) {
	settings, stateDir := newSettings(t), t.TempDir()
	signIn := func(self *Identity, key *saltcrypt.PrivateKey) error {
		_, err := self.SignIn(t.Context(), newMaster(key).send)
		return err
	}
	if err := signIn(must(Load(settings, stateDir)), masterKey()); err != nil {
		t.Fatal(err)
	}
	restarted := must(Load(settings, stateDir))
	wantFailure(t, signIn(restarted, otherKey()), report.IdentityDistrusted, ownPin)

	homeless := must(Load(settings, filepath.Join(stateDir, "missing")))
	if err := signIn(homeless, masterKey()); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, signIn(homeless, otherKey()), report.IdentityDistrusted, "first master met")

	write(t, settings.MasterKey, otherKey().Public().PEM(), 0o644)
	if err := signIn(restarted, otherKey()); err != nil {
		t.Errorf("the minion's own pin does not count: %v", err)
	}
}

func TestSignedMasterKeys(t *testing.T) {
	settings := newSettings(t)
	settings.MasterKey, settings.MasterSignKey = "", write(t, settings.Key+".pub", otherKey().Public().PEM(), 0o644)
	self, m := must(Load(settings, t.TempDir())), newMaster(masterKey())
	signedBy := func(key *saltcrypt.PrivateKey) error {
		m.bend = func(load fields) {
			if key != nil {
				load["pub_sig"] = base64.StdEncoding.EncodeToString(must(key.Sign([]byte(m.key.Public().PEM()), saltcrypt.PKCS1v15SHA224))) + "\n"
			}
		}
		_, err := self.SignIn(t.Context(), m.send)
		return err
	}
	wantFailure(t, signedBy(nil), report.IdentityDistrusted, "does not sign")
	wantFailure(t, signedBy(masterKey()), report.IdentityDistrusted, "not signed by the key in")
	if err := signedBy(otherKey()); err != nil {
		t.Error(err)
	}
}

func TestProbeNeedsAnEnvironment(t *testing.T) {
	m := newMaster(masterKey())
	session := must(must(Load(newSettings(t), t.TempDir())).SignIn(t.Context(), m.send))
	for _, test := range []struct {
		envs   any
		passes bool
	}{{[]string{"base"}, true}, {[]string{}, false}, {"", false}, {false, false}} {
		m.envs = test.envs
		if err := session.Probe(t.Context(), m.send); (err == nil) != test.passes {
			t.Errorf("environments %#v: got %v", test.envs, err)
		}
	}
	m.aes = saltcrypt.NewKeyString()
	if err := session.Probe(t.Context(), m.send); !errors.Is(err, ErrStale) {
		t.Errorf("after a change of key: got %v", err)
	}
}
