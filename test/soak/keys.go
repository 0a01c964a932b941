package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
	"sync"

	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

const identityID = "weir"

// All rigs share these keys.
var masterKey, minionKey, identityKey = sync.OnceValues(newKey), sync.OnceValues(newKey), sync.OnceValues(newKey)

// newKey makes a key of half Salt's size, in PEM form. Sign-ins are otherwise most of the soak's CPU time.
func newKey() ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), nil
}

func (r *rig) key(source func() ([]byte, error)) *saltcrypt.PrivateKey {
	text, err := source()
	r.must(err)
	key, err := saltcrypt.ParsePrivateKey(text)
	r.must(err)
	return key
}

func (r *rig) identityFile() string { return filepath.Join(r.dir, "minion.pem") }
