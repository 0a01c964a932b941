package saltcrypt

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	_ "crypto/sha1" // for crypto.SHA1, which is Salt's default
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// Encryption is a value of Salt's encryption_algorithm, and of enc_algo on the wire.
type Encryption string

// Signing is a value of Salt's signing_algorithm, and of sig_algo on the wire.
type Signing string

// Salt's algorithms. An empty name means SHA-1, as in releases that send none.
const (
	OAEPSHA1       Encryption = "OAEP-SHA1"
	OAEPSHA224     Encryption = "OAEP-SHA224"
	PKCS1v15SHA1   Signing    = "PKCS1v15-SHA1"
	PKCS1v15SHA224 Signing    = "PKCS1v15-SHA224"
)

func (e Encryption) hash() (crypto.Hash, error) {
	switch e {
	case OAEPSHA1, "":
		return crypto.SHA1, nil
	case OAEPSHA224:
		return crypto.SHA224, nil
	}
	return 0, fmt.Errorf("unknown encryption algorithm %.32q", string(e))
}

func (s Signing) digest(message []byte) (crypto.Hash, []byte, error) {
	var hash crypto.Hash
	switch s {
	case PKCS1v15SHA1, "":
		hash = crypto.SHA1
	case PKCS1v15SHA224:
		hash = crypto.SHA224
	default:
		return 0, nil, fmt.Errorf("unknown signing algorithm %.32q", string(s))
	}
	h := hash.New()
	h.Write(message)
	return hash, h.Sum(nil), nil
}

// PrivateKey is the content of a minion.pem or a master.pem.
type PrivateKey struct{ key *rsa.PrivateKey }

// PublicKey is the content of a minion.pub or a master.pub.
type PublicKey struct{ key *rsa.PublicKey }

// GenerateKey makes a key of Salt's default size.
func GenerateKey() (*PrivateKey, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	return &PrivateKey{key}, nil
}

// ParsePrivateKey reads an RSA key in PEM form, PKCS #1 or #8, with no passphrase.
func ParsePrivateKey(text []byte) (*PrivateKey, error) {
	block, _ := pem.Decode(text)
	switch {
	case block == nil || !strings.HasSuffix(block.Type, "PRIVATE KEY"):
		return nil, errors.New("not a private key in PEM form")
	case strings.Contains(block.Type+block.Headers["Proc-Type"], "ENCRYPTED"):
		return nil, errors.New("the private key has a passphrase")
	}
	if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
		return &PrivateKey{key}, nil
	}
	parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
	if key, ok := parsed.(*rsa.PrivateKey); ok {
		return &PrivateKey{key}, nil
	}
	return nil, errors.New("the private key is damaged, or not an RSA key")
}

// ParsePublicKey reads an RSA key in PEM form, PKIX or PKCS #1.
func ParsePublicKey(text []byte) (*PublicKey, error) {
	block, _ := pem.Decode(text)
	if block == nil || !strings.HasSuffix(block.Type, "PUBLIC KEY") {
		return nil, errors.New("not a public key in PEM form")
	}
	parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
	if key, ok := parsed.(*rsa.PublicKey); ok {
		return &PublicKey{key}, nil
	}
	if key, err := x509.ParsePKCS1PublicKey(block.Bytes); err == nil {
		return &PublicKey{key}, nil
	}
	return nil, errors.New("the public key is damaged, or not an RSA key")
}

// Public returns the key's public half.
func (k *PrivateKey) Public() *PublicKey { return &PublicKey{&k.key.PublicKey} }

// PEM returns the key as a minion sends it, with no newline at the end.
func (k *PublicKey) PEM() string {
	der, _ := x509.MarshalPKIXPublicKey(k.key) // it fails only for other kinds of key
	return strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
}

// Equal reports whether both are the same key.
func (k *PublicKey) Equal(other *PublicKey) bool { return k.key.Equal(other.key) }

// Encrypt encrypts a short message, such as an AES key, for the key's owner.
func (k *PublicKey) Encrypt(message []byte, algorithm Encryption) ([]byte, error) {
	hash, err := algorithm.hash()
	if err != nil {
		return nil, err
	}
	return rsa.EncryptOAEP(hash.New(), rand.Reader, k.key, message, nil)
}

// Decrypt undoes Encrypt.
func (k *PrivateKey) Decrypt(ciphertext []byte, algorithm Encryption) ([]byte, error) {
	hash, err := algorithm.hash()
	if err != nil {
		return nil, err
	}
	return rsa.DecryptOAEP(hash.New(), nil, k.key, ciphertext, nil)
}

// Sign signs a message, as a master does a sign-in reply or a publish.
func (k *PrivateKey) Sign(message []byte, algorithm Signing) ([]byte, error) {
	hash, digest, err := algorithm.digest(message)
	if err != nil {
		return nil, err
	}
	return rsa.SignPKCS1v15(nil, k.key, hash, digest)
}

// Verify checks a signature made by Sign.
func (k *PublicKey) Verify(message, signature []byte, algorithm Signing) error {
	hash, digest, err := algorithm.digest(message)
	if err != nil {
		return err
	}
	return rsa.VerifyPKCS1v15(k.key, hash, digest, signature)
}
