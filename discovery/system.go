package discovery

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// readSystemFile takes a file that is missing or forbidden as empty, as the
// system's resolver does. Any other failure, such as a want of descriptors,
// fails the lookup: going on without the file could give a different answer.
func readSystemFile(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return "", nil
	}
	return strings.TrimPrefix(string(data), "\ufeff"), err
}

type hostsFile struct {
	path string
	text string
}

func readHosts(path string) (hostsFile, error) {
	text, err := readSystemFile(path)
	return hostsFile{path, text}, err
}

// find returns the addresses of every line that lists name.
func (h hostsFile) find(name string) []netip.Addr {
	isName := func(field string) bool { return strings.EqualFold(show(field), show(name)) }
	var ips []netip.Addr
	for line := range strings.Lines(h.text) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) < 2 || !slices.ContainsFunc(fields[1:], isName) {
			continue
		}
		if ip, err := netip.ParseAddr(fields[0]); err == nil {
			ips = append(ips, ip)
		}
	}
	return ips
}

func readResolvConf(path string) (*dns.ClientConfig, error) {
	text, err := readSystemFile(path)
	if err != nil {
		return nil, err
	}
	// The library would take the words of a trailing comment for search domains.
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if end := strings.IndexAny(line, "#;"); end >= 0 {
			lines[i] = line[:end]
		}
	}
	return dns.ClientConfigFromReader(strings.NewReader(strings.Join(lines, "\n")))
}

// candidates lists the fully qualified names to try, in order. It drops those
// that cannot be asked, such as what systemd's "search ." makes.
func candidates(conf *dns.ClientConfig, name string) []string {
	var names []string
	for _, candidate := range conf.NameList(name) {
		candidate = dns.CanonicalName(candidate)
		if _, ok := dns.IsDomainName(candidate); ok && !slices.Contains(names, candidate) {
			names = append(names, candidate)
		}
	}
	return names
}
