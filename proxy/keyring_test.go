package proxy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// self is the id of the proxy's identity, which a scripted master answers by itself.
const self = "self"

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

// onePEM serves the identity and every master.
var onePEM = sync.OnceValue(func() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(must(rsa.GenerateKey(rand.Reader, 2048)))})
})

func (r *rig) withIdentity() *config.Identity {
	r.config.Identity = &config.Identity{ID: self, Key: filepath.Join(r.TempDir(), "minion.pem")}
	if err := os.WriteFile(r.config.Identity.Key, onePEM(), 0o400); err != nil {
		r.Fatal(err)
	}
	r.identity = must(identity.Load(*r.config.Identity, r.TempDir()))
	return r.config.Identity
}

// keyring is a scripted master's cryptography.
type keyring struct {
	ignore atomic.Int32 // so many of the identity's requests
	probes atomic.Int32

	mu      sync.Mutex
	aes     string
	pending bool     // it does not accept the identity
	names   []string // that subscribers have given under its key
}

func (k *keyring) text() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.aes == "" {
		k.aes = saltcrypt.NewKeyString()
	}
	return k.aes
}

func (k *keyring) key() *saltcrypt.Crypticle { return must(saltcrypt.NewCrypticle(k.text())) }

func (k *keyring) rotate(pending bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.aes, k.pending = "", pending
}

func (k *keyring) sealed(load fields) fields {
	return fields{"enc": "aes", "version": 3, "load": k.key().Seal(encode(load), "")}
}

// answer signs the identity in, and fails any other request of it.
func (k *keyring) answer(load pack.Value) []byte {
	if !load.IsMap() {
		k.probes.Add(1)
		return encode("Some exception handling minion payload")
	}
	key, aes := must(saltcrypt.ParsePrivateKey(onePEM())), k.text()
	reply := fields{
		"pub_key": key.Public().PEM(), "publish_port": publishPort, "nonce": load.Get("nonce").Text(),
		"aes": must(key.Public().Encrypt([]byte(aes), "")), "sig": key.SignKeyString(aes),
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.pending {
		reply = fields{"ret": true}
	}
	signed := encode(reply)
	return encode(fields{"enc": "clear", "load": signed, "sig": must(key.Sign(signed, ""))})
}

// accept is the reply to a minion's sign-in, as far as the proxy reads it.
func (k *keyring) accept() []byte {
	return accepted(string(must(saltcrypt.ParsePrivateKey(onePEM())).SignKeyString(k.text())), publishPort)
}

func (k *keyring) hear(body []byte) {
	sealed := envelope.Parse(body).Get("load").Content()
	if plain, err := k.key().Open(sealed, ""); err == nil && envelope.Parse(plain).Get("tok").Is("token") {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.names = append(k.names, envelope.Parse(plain).Get("id").Text())
	}
}

func (k *keyring) heard(id string) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(k.names), func(name string) bool { return name != id }))
}
