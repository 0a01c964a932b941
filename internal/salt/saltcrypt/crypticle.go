// Package saltcrypt is Salt's cryptography, on the standard library.
package saltcrypt

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"slices"
)

const (
	aesKeySize  = 24
	hmacKeySize = 32
	// marker opens every plaintext, though what follows it is msgpack.
	marker = "pickle::"
)

// ErrWrongKey says that a message was not sealed with this key. It is what
// makes a minion sign in again.
var ErrWrongKey = errors.New("the message was not encrypted with this key")

// Crypticle is a master's AES key or a minion's session key: AES-192 in CBC
// mode, then HMAC-SHA256. It may be used from many goroutines at once.
type Crypticle struct {
	block   cipher.Block
	hmacKey []byte
	text    string
}

// NewKeyString returns a random key, in the form that NewCrypticle takes.
func NewKeyString() string {
	return base64.StdEncoding.EncodeToString(random(aesKeySize + hmacKeySize))
}

// NewNonce returns a random nonce of the one length that Salt reads back.
func NewNonce() string { return hex.EncodeToString(random(16)) }

func random(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // it never fails
	return b
}

// NewCrypticle takes a key as a master sends and stores it.
func NewCrypticle(keyString string) (*Crypticle, error) {
	key, err := base64.StdEncoding.DecodeString(keyString)
	if err != nil || len(key) != aesKeySize+hmacKeySize {
		return nil, fmt.Errorf("a Salt AES key is %d bytes in base64, and this is not", aesKeySize+hmacKeySize)
	}
	block, err := aes.NewCipher(key[:aesKeySize])
	if err != nil {
		return nil, err
	}
	return &Crypticle{block: block, hmacKey: key[aesKeySize:], text: keyString}, nil
}

// KeyString returns what NewCrypticle was given, which is a secret. It is empty for a nil Crypticle.
func (c *Crypticle) KeyString() string {
	if c == nil {
		return ""
	}
	return c.text
}

// Seal encrypts msgpack. A reply has its request's nonce; all else has none.
func (c *Crypticle) Seal(packed []byte, nonce string) []byte {
	size := len(marker) + len(nonce) + len(packed)
	pad := aes.BlockSize - size%aes.BlockSize
	sealed := make([]byte, aes.BlockSize, aes.BlockSize+size+pad+sha256.Size)
	_, _ = rand.Read(sealed) // it never fails
	sealed = append(append(append(sealed, marker...), nonce...), packed...)
	for range pad {
		sealed = append(sealed, byte(pad))
	}
	iv, body := sealed[:aes.BlockSize], sealed[aes.BlockSize:]
	cipher.NewCBCEncrypter(c.block, iv).CryptBlocks(body, body)
	return append(sealed, c.mac(sealed)...)
}

// Open returns what was sealed with this nonce, and leaves sealed as it is. It
// decrypts nothing until the HMAC has been checked.
func (c *Crypticle) Open(sealed []byte, nonce string) ([]byte, error) {
	return c.Opener().Open(nil, sealed, nonce)
}

// Opener opens one message after another without allocating. It is for one
// goroutine at a time.
type Opener struct {
	mac hash.Hash
	sum [sha256.Size]byte
	cbc resettable
}

// resettable is what crypto/tls too relies on the standard CBC modes to be.
type resettable interface {
	cipher.BlockMode
	SetIV([]byte)
}

// Opener returns a new Opener for this key.
func (c *Crypticle) Opener() *Opener {
	cbc := cipher.NewCBCDecrypter(c.block, make([]byte, aes.BlockSize))
	return &Opener{mac: hmac.New(sha256.New, c.hmacKey), cbc: cbc.(resettable)}
}

// Open is Crypticle.Open, which decrypts into room if that is as long as sealed.
func (o *Opener) Open(room, sealed []byte, nonce string) ([]byte, error) {
	end := len(sealed) - sha256.Size
	if end < 2*aes.BlockSize || end%aes.BlockSize != 0 {
		return nil, ErrWrongKey
	}
	o.mac.Reset()
	o.mac.Write(sealed[:end])
	if !hmac.Equal(sealed[end:], o.mac.Sum(o.sum[:0])) {
		return nil, ErrWrongKey
	}
	plain := slices.Grow(room[:0], end-aes.BlockSize)[:end-aes.BlockSize]
	o.cbc.SetIV(sealed[:aes.BlockSize])
	o.cbc.CryptBlocks(plain, sealed[aes.BlockSize:end])
	pad := int(plain[len(plain)-1])
	if pad == 0 || pad > aes.BlockSize {
		return nil, errors.New("the decrypted message has invalid padding")
	}
	plain, ok := bytes.CutPrefix(plain[:len(plain)-pad], []byte(marker))
	if !ok {
		return nil, errors.New("the decrypted message is not one of Salt's")
	}
	if plain, ok = bytes.CutPrefix(plain, []byte(nonce)); !ok {
		return nil, errors.New("the reply has the nonce of another request")
	}
	return plain, nil
}

func (c *Crypticle) mac(data []byte) []byte {
	mac := hmac.New(sha256.New, c.hmacKey)
	mac.Write(data)
	return mac.Sum(nil)
}
