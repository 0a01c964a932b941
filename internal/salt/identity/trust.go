package identity

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

const (
	minionPin = "minion_master.pub"
	ownPin    = "identity_master.pub"
)

// trust decides which master to believe, as a minion does: one whose key is
// signed, if there is a key to check that with, or else the one pinned.
type trust struct {
	signer         *saltcrypt.PublicKey
	signerFile     string
	theirs, ourOwn string // the minion's pin, and ours for while it has none

	mu    sync.Mutex
	first *saltcrypt.PublicKey // in case ours cannot be written
}

func newTrust(settings config.Identity, stateDir string) (*trust, error) {
	t := &trust{signerFile: settings.MasterSignKey, theirs: settings.MasterKey, ourOwn: filepath.Join(stateDir, ownPin)}
	var err error
	if t.signerFile != "" {
		if t.signer, err = readPublicKey(t.signerFile); err != nil {
			return nil, fmt.Errorf("identity.master_sign_key: %w", err)
		}
		return t, nil
	}
	// A minion that reaches its masters through saltweir has pinned nothing at first.
	byDefault := filepath.Join(filepath.Dir(settings.Key), minionPin)
	if t.theirs == "" {
		t.theirs = byDefault
	}
	if _, err = readPublicKey(t.theirs); err != nil && (t.theirs != byDefault || !errors.Is(err, fs.ErrNotExist)) {
		return nil, fmt.Errorf("identity.master_key: %w", err)
	}
	return t, nil
}

func readPublicKey(path string) (*saltcrypt.PublicKey, error) {
	text, _, err := readKeyFile(path)
	if err != nil {
		return nil, err
	}
	key, err := saltcrypt.ParsePublicKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// believe checks a master's key, which came as pem, with signature if it is signed.
func (t *trust) believe(key *saltcrypt.PublicKey, pem, signature []byte) error {
	if t.signer != nil {
		return t.checkSigned(pem, signature)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	// The files are read each time, so that mending one needs no restart.
	for _, file := range []string{t.theirs, t.ourOwn} {
		switch pinned, err := readPublicKey(file); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return fmt.Errorf("its key cannot be checked: %w", err)
		case !pinned.Equal(key):
			return fmt.Errorf("its public key is not the one in %s", file)
		default:
			return nil
		}
	}
	if t.first != nil && !t.first.Equal(key) {
		return errors.New("its public key is not that of the first master met since saltweir started")
	}
	if t.first = key; writeWhole(t.ourOwn, key.PEM()+"\n") == nil {
		t.first = nil
	}
	return nil
}

func (t *trust) checkSigned(pem, signature []byte) error {
	if signature == nil {
		return errors.New("it does not sign its public key (master_sign_pubkey), but identity.master_sign_key is set")
	}
	raw, _ := base64.StdEncoding.DecodeString(string(signature))
	// A signature that was made beforehand may be by either algorithm.
	for _, a := range algorithms {
		if t.signer.Verify(pem, raw, a.signing) == nil {
			return nil
		}
	}
	return fmt.Errorf("its public key is not signed by the key in %s", t.signerFile)
}

func writeWhole(path, content string) error {
	draft := path + ".new"
	f, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(content)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return os.Rename(draft, path)
}
