package setup

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/engine"
)

// Where the package puts things.
const (
	PackagedConfig = "/etc/saltweir/saltweir.yaml"
	packagedShare  = "/usr/share/saltweir"
	serviceGroup   = "saltweir"
)

// Files are the config and the link key, before they are written.
type Files struct {
	Config string
	Key    string // empty for no link
	// Precious says that there is a config already, and that it is not the package's example.
	Precious bool

	share  string // the package's folder
	group  int    // the service's, or -1 if the files are for this user alone
	hasKey bool
}

// Survey finds what would keep the files from being written, before anyone has answered a question.
func Survey(path string, link bool) (Files, error) {
	f := Files{share: packagedShare, group: -1}
	if group, err := user.LookupGroup(serviceGroup); err == nil && os.Geteuid() == 0 {
		f.group, _ = strconv.Atoi(group.Gid) // on Unix it is a number
	}
	return f.survey(path, link)
}

func (f Files) survey(path string, link bool) (_ Files, err error) {
	if strings.HasSuffix(path, "/") {
		return f, fmt.Errorf("%s is a folder; name a file in it with --config, such as %[1]ssaltweir.yaml", path)
	}
	if f.Config, err = filepath.Abs(path); err != nil {
		return f, err
	}
	dir := filepath.Dir(f.Config)
	for errors.Is(unix.Access(dir, unix.F_OK), fs.ErrNotExist) {
		dir = filepath.Dir(dir)
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return f, fmt.Errorf("cannot write in %s: %w; run this with sudo, or name another file with --config", dir, err)
	}
	if info, err := os.Lstat(f.Config); err == nil && !info.Mode().IsRegular() {
		return f, fmt.Errorf("%s is a folder, a link or a device; name a plain file with --config", f.Config)
	}
	old, err := os.ReadFile(f.Config)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return f, fmt.Errorf("%w; run this with sudo, or name another file with --config", err)
	}
	example, _ := os.ReadFile(filepath.Join(f.share, "saltweir.yaml")) // without the package there is none
	f.Precious = len(old) > 0 && !bytes.Equal(old, example)
	if !link {
		return f, nil
	}
	if f.Key = filepath.Join(filepath.Dir(f.Config), "link.key"); f.Key == f.Config {
		return f, fmt.Errorf("%s is the place of the link key; name another file with --config", f.Key)
	}
	// Masters may have that key already, so it is never replaced.
	if _, err := os.Lstat(f.Key); err == nil {
		f.hasKey = true
		if _, err := engine.ReadKeyFile(f.Key); err != nil {
			return f, fmt.Errorf("%w; or move it away, and a new one is made", err)
		}
	}
	return f, nil
}

// Write writes the files, and tells say of each change as it is made.
func (f Files) Write(cfg config.Config, say func(format string, args ...any)) error {
	if dir := filepath.Dir(f.Config); unix.Access(dir, unix.F_OK) != nil {
		// A strict umask must not shut the service out.
		if err := cmp.Or(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
			return err
		}
	}
	readers := "this user"
	if f.group >= 0 {
		readers = "its owner and the group " + serviceGroup
	}
	switch {
	case f.hasKey && f.group >= 0:
		if err := f.giveToService(f.Key); err != nil {
			return err
		}
		say("Kept the link key in %s, which only %s can now read.", f.Key, readers)
	case f.hasKey:
		say("Kept the link key in %s.", f.Key)
	case f.Key != "":
		// Unlike a rename, a link fails if a key has appeared meanwhile.
		if err := f.put(f.Key, engine.NewLinkKey().Encode()+"\n", os.Link); err != nil {
			return err
		}
		say("Wrote a new link key to %s, which only %s can read.", f.Key, readers)
	}
	if f.Precious {
		kept := f.Config + ".old"
		err := os.Link(f.Config, kept)
		for n := 2; errors.Is(err, fs.ErrExist); n++ {
			kept = fmt.Sprint(f.Config, ".old", n)
			err = os.Link(f.Config, kept)
		}
		if err != nil {
			return fmt.Errorf("cannot keep the old config: %w; move it away, and run this again", err)
		}
		say("Kept the old config as %s.", kept)
	} else if _, err := os.Stat(f.Config); err == nil {
		say("%s held no settings of yours, and is replaced.", f.Config)
	}
	if err := f.put(f.Config, f.configText(cfg), os.Rename); err != nil {
		return err
	}
	say("Wrote %s, which only %s can read.", f.Config, readers)
	return nil
}

// put has a file appear whole and with its modes, or not at all.
func (f Files) put(path, text string, place func(from, to string) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".init-*")
	if err == nil {
		defer os.Remove(file.Name())
		_, err = file.WriteString(text)
		if err = cmp.Or(err, file.Sync(), file.Close(), f.giveToService(file.Name())); err == nil {
			err = place(file.Name(), path)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w; check the disk, and run this again", path, err)
	}
	return nil
}

func (f Files) giveToService(path string) error {
	if f.group < 0 {
		return nil
	}
	if err := os.Chown(path, -1, f.group); err != nil {
		return err
	}
	return os.Chmod(path, 0o640)
}
