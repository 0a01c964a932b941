// Package settings reads the config file and the flags into a config.Config.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/saltweir/saltweir/config"
)

// maxFileSize keeps a wrong path, such as that of a log, from filling memory.
const maxFileSize = 4 << 20

// Load reads and checks a config file. Its error is one line for the operator:
// the file, the line, the cause and the remedy.
func Load(path string) (config.Config, error) { return loadFile(path, false) }

// Peek is Load for a verb that is run in a shell, beside the service, and needs
// only a part of the file. It opens no file that the config names, and takes
// credentials to be where systemd keeps those of the packaged service.
func Peek(path string) (config.Config, error) { return loadFile(path, true) }

const serviceCredentials = "/run/credentials/saltweir.service"

func loadFile(path string, peek bool) (config.Config, error) {
	data, err := readFile(path)
	if err != nil {
		return config.Config{}, errorAt(path, "cannot read the config file: %w; check its path and permissions", err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return config.Config{}, errorAt(path, "cannot tell the config file's folder: %w; give an absolute path", err)
	}
	r := newReader(path, dir)
	r.peek = peek
	return r.load(data)
}

func (r *reader) load(data []byte) (config.Config, error) {
	root, err := r.document(data)
	if err != nil {
		return config.Config{}, err
	}
	c := config.Default()
	r.lines[""] = root.origin
	if err := root.readMap(r.configKeys(&c)); err != nil {
		return config.Config{}, err
	}
	c.AdminOrigin = r.origin(&c.Admin)
	for i := range c.Pools {
		p := &c.Pools[i]
		p.Origin = r.origin(&p.Listen, p)
	}
	if err := r.finish(&c); err != nil {
		return config.Config{}, err
	}
	return c, nil
}

// readFile's errors leave the path out, for the caller to place.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("it is larger than %s", formatSize(maxFileSize))
	}
	return data, withoutPath(err)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// credential returns the name of a file that systemd's LoadCredential= provides.
func credential(path string) (string, bool) {
	if name, ok := strings.CutPrefix(path, "${CREDENTIALS_DIRECTORY}/"); ok {
		return name, true
	}
	return strings.CutPrefix(path, "$CREDENTIALS_DIRECTORY/")
}

func (r *reader) parsePath(s string) (string, error) {
	if filepath.IsAbs(s) {
		return filepath.Clean(s), nil
	}
	if strings.Contains(s, "://") {
		return "", errors.New("found a URL; give the path of a file")
	}
	if name, ok := credential(s); ok {
		dir := os.Getenv("CREDENTIALS_DIRECTORY")
		if dir == "" && !r.peek {
			return "", fmt.Errorf("%q needs CREDENTIALS_DIRECTORY, which is not set; systemd sets it for a service with LoadCredential=, "+
				"and elsewhere set it yourself, as in CREDENTIALS_DIRECTORY=%s", s, serviceCredentials)
		}
		return filepath.Join(cmp.Or(dir, serviceCredentials), name), nil
	}
	if s[0] == '~' || s[0] == '$' {
		return "", fmt.Errorf("%q is not expanded as a shell would; write the path in full", s)
	}
	return filepath.Join(r.dir, s), nil
}
