package pair

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/internal/salt/engine"
)

// Settings is a host's pair.yaml.
type Settings struct {
	Addresses []netip.Addr // that keepalived moves
	Admin     string       // this host's admin port; may be empty
	PeerAdmin string       // the other host's
	KeyFile   string
	Keys      []string // those in KeyFile, if there is one
}

// Load reads a pair.yaml. Its errors are ready to print.
func Load(file string) (Settings, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return Settings{}, fmt.Errorf("%w; docs/high-availability.md says how to write it", err)
	}
	settings, err := parse(text)
	if err != nil {
		return Settings{}, fmt.Errorf("%s: %w", file, err)
	}
	if settings.KeyFile == "" {
		return settings, nil
	}
	keys, err := engine.ReadKeyFile(settings.KeyFile)
	if err != nil {
		return Settings{}, fmt.Errorf("%s: key_file: %w", file, err)
	}
	for _, key := range keys {
		settings.Keys = append(settings.Keys, key.Encode())
	}
	return settings, nil
}

func parse(text []byte) (s Settings, err error) {
	var keys map[string]yaml.Node
	if err := yaml.NewDecoder(bytes.NewReader(text)).Decode(&keys); err != nil && !errors.Is(err, io.EOF) {
		// The library's message may quote a password.
		return s, errors.New("it is not a YAML map with each key once; write lines such as `peer_admin: 192.0.2.22:4580`")
	}
	var addresses []string
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		node := keys[key]
		into, known := map[string]any{"addresses": &addresses, "admin": &s.Admin, "peer_admin": &s.PeerAdmin, "key_file": &s.KeyFile}[key]
		switch {
		case !known:
			return s, fmt.Errorf("line %d: unknown key %q; the keys are addresses, admin, peer_admin and key_file", node.Line, key)
		case key == "addresses" && node.Kind == yaml.ScalarNode:
			addresses = strings.Fields(node.Value)
		case node.Decode(into) != nil:
			return s, fmt.Errorf("line %d: %s has the wrong shape; addresses takes a list, key_file a path, and the others HOST:PORT or a URL", node.Line, key)
		}
	}
	for _, word := range addresses {
		address, err := netip.ParseAddr(word)
		if address = address.Unmap(); err != nil || !address.IsGlobalUnicast() || address.Zone() != "" {
			return s, fmt.Errorf("addresses: %q is not an IP address that two hosts can share; give keepalived's virtual_ipaddress, with no prefix length", word)
		}
		s.Addresses = append(s.Addresses, address)
	}
	switch {
	case len(s.Addresses) == 0:
		return s, errors.New("addresses is missing; list keepalived's virtual_ipaddress")
	case s.PeerAdmin == "":
		return s, errors.New("peer_admin is missing; give the other host's admin port, as HOST:PORT or a URL")
	case keys["key_file"].Line > 0 && !filepath.IsAbs(s.KeyFile):
		return s, errors.New("key_file is not an absolute path; give one such as /etc/saltweir/pair.key, or leave the line out")
	case s.PeerAdmin == s.Admin:
		return s, errors.New("admin and peer_admin are the same; admin is this host's port, and peer_admin the other's")
	case slices.Contains(s.Addresses, addressIn(s.PeerAdmin)):
		return s, errors.New("peer_admin is on a shared address, which moves; give the other host's own address")
	}
	return s, nil
}

// addressIn returns the IP address in HOST:PORT or a URL, or the zero value.
func addressIn(port string) (address netip.Addr) {
	if !strings.Contains(port, "://") {
		port = "//" + port
	}
	if u, err := url.Parse(port); err == nil {
		address, _ = netip.ParseAddr(u.Hostname())
	}
	return address
}
