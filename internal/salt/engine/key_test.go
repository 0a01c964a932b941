package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKeyFile(t *testing.T) {
	// The id was worked out with Python's hmac.
	const key, id = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=", "ec882030ff728859"
	for text, want := range map[string]string{
		key: "[" + id + "]",
		"\ufeff# old\r\n\r\n  " + key + " \r\n\t" + key + " # new\r\n": "[" + id + " " + id + "]",
		"# cr\r" + key + "\r":           "[" + id + "]",
		"# none\n":                      "holds no key",
		"\n" + key[:40]:                 "no key on line 2",
		key + " " + key:                 "no key on line 1",
		"\xff\xfeA\x00A\x00":            "UTF-16",
		strings.Repeat(key+"\n", 3):     "holds 3 keys",
		strings.Repeat(key+"\n", 10000): "not a small regular file",
	} {
		path := filepath.Join(t.TempDir(), "link.key")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(ReadKeyFile(path)); !strings.Contains(got, want) || strings.Contains(got, key[:20]) {
			t.Errorf("%.100q: got %s, want %s", text, got, want)
		}
	}
}
