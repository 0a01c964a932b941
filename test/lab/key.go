package lab

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
)

// Key is an RSA key pair, as Salt keeps it in .pem and .pub files.
type Key struct {
	Private string
	Public  string
}

// NewKey makes a key pair of Salt's default size.
func (l *Lab) NewKey() Key {
	l.t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	l.check(err)
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	l.check(err)
	return Key{
		Private: string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
		Public:  string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})),
	}
}

// writeKey stores a pair as name.pem and name.pub. It writes through links,
// because 3008 turns a master's two files into links at its first start.
func (l *Lab) writeKey(dir, name string, key Key) {
	l.t.Helper()
	for suffix, text := range map[string]string{".pem": key.Private, ".pub": key.Public} {
		path := filepath.Join(dir, name+suffix)
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
		l.write(path, text)
	}
}
