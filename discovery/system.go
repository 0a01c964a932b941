package discovery

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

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

const (
	// These two are the caps of resolv.conf(5).
	maxTimeoutSeconds = 30
	maxAttempts       = 5

	quickTimeout = 500 * time.Millisecond
)

type resolvConf struct {
	*dns.ClientConfig
	timeouts []time.Duration // the wait for one server, in each attempt at a query
}

func readResolvConf(path string) (resolvConf, error) {
	text, err := readSystemFile(path)
	if err != nil {
		return resolvConf{}, err
	}
	// The library would take the words of a trailing comment for search domains.
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if end := strings.IndexAny(line, "#;"); end >= 0 {
			lines[i] = line[:end]
		}
	}
	text = strings.Join(append(lines, "options "+os.Getenv("RES_OPTIONS")), "\n")
	conf, err := dns.ClientConfigFromReader(strings.NewReader(text))
	if err != nil {
		return resolvConf{}, err
	}
	timeout := time.Duration(min(conf.Timeout, maxTimeoutSeconds)) * time.Second
	timeouts := slices.Repeat([]time.Duration{timeout}, min(conf.Attempts, maxAttempts))
	// Where nobody chose a timeout, a dead server must not hold up a failover for the default 5 s.
	if len(timeouts) > 1 && !strings.Contains(text, "timeout:") {
		timeouts[0] = quickTimeout
	}
	return resolvConf{conf, timeouts}, nil
}

// candidates lists the fully qualified names to try, in order. It drops those
// that cannot be asked, such as what systemd's "search ." makes.
func candidates(conf resolvConf, name string) []string {
	var names []string
	for _, candidate := range conf.NameList(name) {
		candidate = dns.CanonicalName(candidate)
		if _, ok := dns.IsDomainName(candidate); ok && !slices.Contains(names, candidate) {
			names = append(names, candidate)
		}
	}
	return names
}
