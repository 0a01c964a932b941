package engine

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

const (
	keySize    = 32
	maxKeyFile = 64 << 10
)

// Key material is kept out of every message, since a line that is not a key may be another secret.
const keyRemedy = "put in it, as plain text, the line that `saltweir link-key` prints, and give the masters the same"

// LinkKey admits a connection to an engine.
type LinkKey struct{ secret [keySize]byte }

// NewLinkKey returns a random key.
func NewLinkKey() (k LinkKey) {
	_, _ = rand.Read(k.secret[:]) // it never fails
	return k
}

// Encode returns the key as a line of a key file has it.
func (k LinkKey) Encode() string { return base64.StdEncoding.EncodeToString(k.secret[:]) }

// String returns the key's id, which is no secret.
func (k LinkKey) String() string { return hex.EncodeToString(k.derive("name", 8)) }

func (k LinkKey) derive(label string, size int) []byte {
	derived, _ := hkdf.Key(sha256.New, k.secret[:], nil, "saltweir link 1 "+label, size) // it fails only for a far greater size
	return derived
}

// ReadKeyFile returns the one or two keys of a file. Its error is an [*Error].
func ReadKeyFile(path string) ([]LinkKey, error) {
	info, err := os.Stat(path)
	if err == nil && (!info.Mode().IsRegular() || info.Size() > maxKeyFile) {
		return nil, &Error{BadKeyFile, fmt.Sprintf("%q is not a small regular file, so it cannot be a link key file", path), "check the path"}
	}
	data, err := os.ReadFile(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, &Error{BadKeyFile, fmt.Sprintf("cannot read the link key file %q: %v", path, failure.Err),
			"check the path, and that saltweir's user may read it"}
	}
	keys, fault := parseKeys(string(data))
	if fault != "" {
		return nil, &Error{BadKeyFile, fmt.Sprintf("the link key file %q %s", path, fault), keyRemedy}
	}
	if len(keys) > 2 {
		return nil, &Error{BadKeyFile, fmt.Sprintf("the link key file %q holds %d keys", path, len(keys)), "keep one, or two during a change of key"}
	}
	return keys, nil
}

func parseKeys(text string) (keys []LinkKey, fault string) {
	if strings.ContainsRune(text, 0) {
		return nil, "is binary or UTF-16"
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		secret, err := base64.StdEncoding.DecodeString(line)
		if err != nil || len(secret) != keySize {
			return nil, fmt.Sprintf("has no key on line %d (a key is 44 characters of base64, alone on its line)", i+1)
		}
		keys = append(keys, LinkKey{[keySize]byte(secret)})
	}
	if len(keys) == 0 {
		return nil, "holds no key"
	}
	return keys, ""
}
