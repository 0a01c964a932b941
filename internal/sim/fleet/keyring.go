package fleet

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// The algorithms of a stock minion.
const (
	encryption = saltcrypt.OAEPSHA1
	signing    = saltcrypt.PKCS1v15SHA1
)

// keyring does once for the fleet the RSA work that is the same for each minion.
type keyring struct {
	private   *saltcrypt.PrivateKey
	publicPEM string
	tok       string

	mu        sync.Mutex           // guards the fields below
	master    *saltcrypt.PublicKey // pinned at the first accepted sign-in
	masterPEM []byte
	challenge []byte                          // a sign-in's token, encrypted for master
	shared    map[string]*saltcrypt.Crypticle // masters' AES keys, by their signature
}

func newKeyring(key *saltcrypt.PrivateKey) (*keyring, error) {
	if key == nil {
		var err error
		if key, err = saltcrypt.GenerateKey(); err != nil {
			return nil, err
		}
	}
	return &keyring{
		private: key, publicPEM: key.Public().PEM(), tok: string(key.Token()),
		shared: map[string]*saltcrypt.Crypticle{},
	}, nil
}

// pinned returns nothing until a master has accepted a sign-in.
func (k *keyring) pinned() (master *saltcrypt.PublicKey, challenge []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.master, k.challenge
}

// pin trusts the first master key that it is shown, and no other.
func (k *keyring) pin(pem []byte) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.master != nil && bytes.Equal(pem, k.masterPEM) {
		return nil
	}
	key, err := saltcrypt.ParsePublicKey(pem)
	switch {
	case err != nil:
		return fmt.Errorf("the master's key: %w", err)
	case k.master != nil && !k.master.Equal(key):
		return errors.New("the master's key has changed")
	}
	if k.challenge, err = key.Encrypt([]byte(saltcrypt.NewKeyString()), encryption); err != nil {
		return err
	}
	k.master, k.masterPEM = key, pem
	return nil
}

// sharedKey returns the AES key in an accepted sign-in.
func (k *keyring) sharedKey(accepted pack.Value) (*saltcrypt.Crypticle, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	signature := accepted.Get("sig").Content()
	if known := k.shared[string(signature)]; known != nil {
		return known, nil
	}
	keyString, err := k.private.Decrypt(accepted.Get("aes").Content(), encryption)
	if err == nil {
		err = k.master.VerifyKeyString(string(keyString), signature)
	}
	if err != nil {
		return nil, fmt.Errorf("the master's AES key: %w", err)
	}
	key, err := saltcrypt.NewCrypticle(string(keyString))
	k.shared[string(signature)] = key
	return key, err
}

// unwrap decrypts a key that a master has encrypted for one minion.
func (k *keyring) unwrap(wrapped []byte) (*saltcrypt.Crypticle, error) {
	keyString, err := k.private.Decrypt(wrapped, encryption)
	if err != nil {
		return nil, err
	}
	return saltcrypt.NewCrypticle(string(keyString))
}
