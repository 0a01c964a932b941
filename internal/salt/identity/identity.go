// Package identity speaks to a master as the host's own minion, as far as is
// needed to learn that master's AES key. It makes and reads messages, and
// leaves sending them to its caller. It never subscribes and never returns a job.
package identity

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// maxKeyFile is many times a key of 16384 bits.
const maxKeyFile = 256 << 10

// Identity is a minion's id and key. It is safe for concurrent use.
type Identity struct {
	ID    string
	key   *saltcrypt.PrivateKey
	token func() []byte
	trust *trust
}

// Load reads the keys that settings name. If the host's minion has pinned no
// master's key, the first one met is pinned in stateDir.
func Load(settings config.Identity, stateDir string) (*Identity, error) {
	key, err := readPrivateKey(settings.Key)
	if err != nil {
		return nil, fmt.Errorf("%s: identity.key: %w", settings.Origin, err)
	}
	t, err := newTrust(settings, stateDir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.Origin, err)
	}
	return &Identity{ID: settings.ID, key: key, token: sync.OnceValue(key.Token), trust: t}, nil
}

func readPrivateKey(path string) (*saltcrypt.PrivateKey, error) {
	text, info, err := readKeyFile(path)
	if err != nil {
		return nil, err
	}
	key, err := saltcrypt.ParsePrivateKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; name the minion.pem of this host's minion", path, err)
	}
	if exposed(info) {
		return nil, fmt.Errorf("others can read or change %s (mode %04o); run `chmod 0400 %s`, and replace the key if they may have",
			path, info.Mode().Perm(), path)
	}
	return key, nil
}

// exposed lets a group read only a file that is another's, since that may be how
// we come to read it: systemd's credentials and Kubernetes' secrets are root's, of mode 0440.
func exposed(info fs.FileInfo) bool {
	forbidden := fs.FileMode(0o066)
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		forbidden = 0o026
	}
	return info.Mode().Perm()&forbidden != 0
}

func readKeyFile(path string) ([]byte, fs.FileInfo, error) {
	// Opening a pipe would otherwise wait for ever.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, nil, fmt.Errorf("%w; let systemd hand it over with LoadCredential=, or give saltweir's user a copy of mode 0400", err)
	case err != nil:
		return nil, nil, fmt.Errorf("%w; `salt-call --local config.get pki_dir` shows where a minion keeps its keys", err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s is not a file; name the key itself", path)
	}
	text, err := io.ReadAll(io.LimitReader(f, maxKeyFile))
	return text, info, err
}

type fields = map[string]any

func encode(f fields) []byte {
	b, err := msgpack.Marshal(f)
	if err != nil {
		panic(err) // strings, bytes, numbers and maps of them always encode
	}
	return b
}
