package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// maxFileSize keeps a wrong path, such as that of a log, from filling memory.
const maxFileSize = 4 << 20

// Load reads and checks a config file. Its error is one line for the operator:
// the file, the line, the cause and the remedy.
func Load(path string) (Config, error) {
	data, err := readFile(path)
	if err != nil {
		return Config{}, errorAt(path, "cannot read the config file: %w; check its path and permissions", err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return Config{}, errorAt(path, "cannot tell the config file's folder: %w; give an absolute path", err)
	}
	return newReader(path, dir).load(data)
}

func (r *reader) load(data []byte) (Config, error) {
	root, err := r.document(data)
	if err != nil {
		return Config{}, err
	}
	c := Default()
	r.given[&c] = root
	if err := root.readMap(r.configKeys(&c)); err != nil {
		return Config{}, err
	}
	c.AdminOrigin = r.origin(&c.Admin)
	for i := range c.Pools {
		p := &c.Pools[i]
		p.Origin = r.origin(&p.Listen, p)
	}
	if err := r.finish(&c); err != nil {
		return Config{}, err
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

func (r *reader) parsePath(s string) (string, error) {
	if filepath.IsAbs(s) {
		return filepath.Clean(s), nil
	}
	if s[0] == '~' || s[0] == '$' {
		return "", fmt.Errorf("%q is not expanded as a shell would; write the path in full", s)
	}
	return filepath.Join(r.dir, s), nil
}
