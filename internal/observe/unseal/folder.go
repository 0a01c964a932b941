package unseal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/report"
)

const (
	maxKeyFile = 128
	vetFiles   = 20
	vetTime    = 2 * time.Second
	// One failure may be a key that was replaced between its use and the read.
	minFailures = 3
	failureLife = 10 * time.Minute

	remedyPath   = "Set the path to the sessions folder in that master's cachedir, usually /var/cache/salt/master/sessions"
	remedyAccess = "Only the master's user can read it: install the session-keys.conf drop-in that docs/security.md describes"
	remedyMode   = "Run `chmod 600` on the folder's files, and use the session-keys.conf drop-in that docs/security.md describes"
	remedyStale  = "Give each master its own folder, live and not a copy: a master replaces each key daily"
)

// Each completes "the key file of a minion ...".
var (
	errExposed = errors.New("can be read by every user")
	errNoKey   = errors.New("is not a Salt session key")
	errStale   = errors.New("is not the key that the master used")
)

// folder is one entry of session_keys.
type folder struct {
	config.SessionKeys
	cache    *simplelru.LRU[string, *saltcrypt.Opener] // by minion
	unusable error                                     // as of the last check

	// Of requests that a master could open, and this folder's keys could not.
	failures int
	last     *report.Request
	lastErr  error
	lastAt   time.Time
}

// read takes a peer's text, and leaves the folder neither by it nor by a link.
func (f *folder) read(minion string) (*saltcrypt.Crypticle, error) {
	if strings.ContainsAny(minion, `/\`) || !filepath.IsLocal(minion) {
		return nil, fs.ErrNotExist
	}
	root, err := os.OpenRoot(f.Path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(minion, os.O_RDONLY|syscall.O_NONBLOCK, 0) // or a FIFO would wait for a writer
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errNoKey
	}
	text, err := io.ReadAll(io.LimitReader(file, maxKeyFile))
	if err != nil {
		return nil, err
	}
	key, err := saltcrypt.NewCrypticle(string(text))
	switch {
	case err != nil:
		return nil, errNoKey
	case info.Mode().Perm()&0o004 != 0:
		return nil, errExposed
	}
	return key, nil
}

// vet refuses what only an operator can have done. A folder that is missing or
// slow is left to a finding: its master may start later, and minions need no key.
func (f *folder) vet() error {
	verdict := make(chan error, 1)
	go func() { verdict <- f.sample() }()
	select {
	case err := <-verdict:
		if err != nil && f.Origin != "" {
			return fmt.Errorf("%s: %w", f.Origin, err)
		}
		return err
	case <-time.After(vetTime):
		return nil
	}
}

func (f *folder) sample() error {
	refuse := func(problem, remedy string) error {
		return fmt.Errorf("session_keys: %s; %s", problem, strings.ToLower(remedy[:1])+remedy[1:])
	}
	if info, err := os.Stat(f.Path); err == nil && !info.IsDir() {
		return refuse(f.Path+" is not a folder", remedyPath)
	}
	if info, err := os.Stat(filepath.Join(f.Path, "sessions")); err == nil && info.IsDir() {
		return refuse(f.Path+" is a master's whole cachedir", "Add /sessions to the path")
	}
	keys, others := 0, 0
	for _, entry := range f.firstEntries() {
		// A master that is killed while it writes a key leaves an empty file.
		if info, err := entry.Info(); err != nil || info.Size() == 0 || info.IsDir() {
			continue
		}
		switch _, err := f.read(entry.Name()); {
		case errors.Is(err, errExposed):
			return refuse(fmt.Sprintf("the key %s %v", report.Text(filepath.Join(f.Path, entry.Name())), err), remedyMode)
		case errors.Is(err, errNoKey):
			others++
		case err == nil:
			keys++
		}
	}
	if keys == 0 && others > 0 {
		return refuse("what "+f.Path+" holds are not session keys", remedyPath)
	}
	return nil
}

func (f *folder) firstEntries() []fs.DirEntry {
	dir, err := os.Open(f.Path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(vetFiles) // check reports a folder that cannot be read
	return entries
}

func (f *folder) check() {
	root, err := os.OpenRoot(f.Path)
	if f.unusable = err; err == nil {
		_ = root.Close() // nothing was written
	}
}

func (f *folder) failed(r *report.Request, err error, now time.Time) {
	if now.Sub(f.lastAt) > failureLife {
		f.failures = 0
	}
	f.failures++
	f.last, f.lastErr, f.lastAt = r, err, now
}

// served ends the trouble once the last minion to have it has none.
func (f *folder) served(minion string) {
	if f.failures > 0 && minion == f.last.MinionID {
		f.failures = 0
	}
}

func (f *folder) trouble(now time.Time) (report.KeyTrouble, bool) {
	t := report.KeyTrouble{Path: f.Path}
	switch {
	case f.unusable != nil:
		t.Problem, t.Remedy = explain("the folder", f.unusable)
		if errors.Is(f.unusable, fs.ErrNotExist) {
			t.Remedy += ". Under the session-keys.conf drop-in, restart saltweir once the master has made it"
		}
	case f.failures >= minFailures && now.Sub(f.lastAt) <= failureLife:
		t.Problem, t.Remedy = explain("the key file of minion "+report.Text(f.last.MinionID), f.lastErr)
		t.Problem += ", so its requests to master " + f.last.Master + " are not named"
	}
	return t, t.Problem != ""
}

func explain(what string, err error) (problem, remedy string) {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err // whose path may hold a peer's text
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return what + " does not exist", remedyPath
	case errors.Is(err, fs.ErrPermission):
		return what + " may not be read by saltweir", remedyAccess
	case errors.Is(err, errExposed):
		return what + " " + err.Error(), remedyMode
	case errors.Is(err, errStale):
		return what + " " + err.Error(), remedyStale
	case errors.Is(err, errNoKey):
		return what + " " + err.Error(), remedyPath
	default:
		return what + " cannot be read: " + report.Text(err.Error()), remedyPath
	}
}
