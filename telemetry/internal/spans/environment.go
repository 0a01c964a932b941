package spans

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

// These begin the two forms of each of the exporter's variables.
const (
	otlpAll    = "OTEL_EXPORTER_OTLP_"
	otlpTraces = "OTEL_EXPORTER_OTLP_TRACES_"
)

func lookup(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// otlpName returns the variable that decides an exporter's setting: the one
// for traces if it is set, else the one for all signals.
func otlpName(setting string) string {
	if name := otlpTraces + setting; lookup(name) != "" {
		return name
	}
	return otlpAll + setting
}

// environment reads variables, and keeps the faults that it finds.
type environment struct {
	faults []error
	unsafe bool // to export at all
}

// ignore notes a value that counts as unset, as OpenTelemetry's specification asks.
func (e *environment) ignore(name, format string, args ...any) {
	e.faults = append(e.faults, fmt.Errorf("%s %s. It is ignored", name, fmt.Sprintf(format, args...)))
}

// refuse notes a value whose default could send spans to another collector than
// the one that was meant, or with less protection.
func (e *environment) refuse(name, format string, args ...any) {
	e.faults = append(e.faults, fmt.Errorf("%s %s. No spans are exported", name, fmt.Sprintf(format, args...)))
	e.unsafe = true
}

// choice returns one of allowed, or "" if the variable is not set or is bad.
func (e *environment) choice(name string, allowed ...string) string {
	value := strings.ToLower(lookup(name))
	if value != "" && !slices.Contains(allowed, value) {
		e.ignore(name, "is %q; use one of: %s", lookup(name), strings.Join(allowed, ", "))
		return ""
	}
	return value
}

func (e *environment) otlpChoice(setting string, allowed ...string) string {
	return cmp.Or(e.choice(otlpTraces+setting, allowed...), e.choice(otlpAll+setting, allowed...))
}

// list returns those entries of "a,b" that are allowed.
func (e *environment) list(name string, allowed ...string) (entries []string) {
	for entry := range strings.SplitSeq(strings.ToLower(lookup(name)), ",") {
		if entry = strings.TrimSpace(entry); slices.Contains(allowed, entry) {
			entries = append(entries, entry)
		} else if entry != "" {
			e.ignore(name, "has the entry %q; use one of: %s", entry, strings.Join(allowed, ", "))
		}
	}
	return entries
}

func (e *environment) number(name string, fallback, least, most int) int {
	value := lookup(name)
	if value == "" {
		return fallback
	}
	n, err := strconv.Atoi(value)
	if err != nil || n < least || n > most {
		e.ignore(name, "is %q; use a whole number from %d to %d, without a unit", value, least, most)
		return fallback
	}
	return n
}

const longestTime = 24 * time.Hour

func (e *environment) millis(name string, fallback time.Duration) time.Duration {
	n := e.number(name, int(fallback.Milliseconds()), 0, int(longestTime.Milliseconds()))
	return time.Duration(n) * time.Millisecond
}

// readPairs reads "key=value,key=value". It returns the good entries, and the
// number of the first bad one, or 0. No fault may quote one: values may be secret.
func readPairs(name string) (pairs map[string]string, bad int) {
	pairs = map[string]string{}
	for i, entry := range strings.Split(lookup(name), ",") {
		key, escaped, found := strings.Cut(entry, "=")
		key = strings.TrimSpace(key)
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if found && key != "" && err == nil && utf8.ValidString(key+value) {
			pairs[key] = value
		} else if found || key != "" {
			bad = cmp.Or(bad, i+1)
		}
	}
	return pairs, bad
}

const pairsForm = "write key=value,key=value, with %2C for a comma and %25 for a percent sign"

func (e *environment) resource() map[string]string {
	const name = "OTEL_RESOURCE_ATTRIBUTES"
	resource, bad := readPairs(name)
	if bad > 0 {
		e.ignore(name, "is spoilt by a bad entry, number %d; %s", bad, pairsForm)
		clear(resource) // The specification has the whole value discarded.
	}
	if service := lookup("OTEL_SERVICE_NAME"); service != "" {
		resource["service.name"] = service
	}
	return resource
}

func (e *environment) headers() map[string]string {
	name := otlpName("HEADERS")
	headers, bad := readPairs(name)
	if bad > 0 {
		e.ignore(name, "has a bad entry, number %d; %s", bad, pairsForm)
	}
	maps.DeleteFunc(headers, func(key, value string) bool {
		valid := httpguts.ValidHeaderFieldName(key) && httpguts.ValidHeaderFieldValue(value)
		if !valid {
			e.ignore(name, "has an entry with a character that no header may hold; %s", pairsForm)
		}
		return !valid
	})
	return headers
}

// endpoint quotes nothing in its faults: a URL may hold a password.
func (e *environment) endpoint(protocol string) *url.URL {
	name := otlpName("ENDPOINT")
	if lookup(name) == "" {
		return nil
	}
	u, err := url.Parse(lookup(name))
	switch {
	case err == nil && u.Scheme == "unix" && protocol == protocolGRPC:
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		e.refuse(name, "is not a URL that begins with http:// or https://; write it like http://collector.example.org:%d", defaultPort(protocol))
	case u.User != nil:
		e.refuse(name, "holds a user name, which would not be sent; put credentials in OTEL_EXPORTER_OTLP_HEADERS")
	case u.Port() != "":
		if port, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || port == 0 {
			e.refuse(name, "has a bad port; use one from 1 to 65535")
		}
	}
	return u
}

func defaultPort(protocol string) int {
	if protocol == protocolGRPC {
		return 4317
	}
	return 4318
}

// tls returns nil unless a certificate is named.
func (e *environment) tls() *tls.Config {
	ca, cert, key := otlpName("CERTIFICATE"), otlpName("CLIENT_CERTIFICATE"), otlpName("CLIENT_KEY")
	if lookup(ca)+lookup(cert)+lookup(key) == "" {
		return nil
	}
	config := &tls.Config{}
	if file := lookup(ca); file != "" {
		config.RootCAs = x509.NewCertPool()
		if pem, err := os.ReadFile(file); err != nil {
			e.refuse(ca, "must name a PEM file that saltweir can read: %v", err)
		} else if !config.RootCAs.AppendCertsFromPEM(pem) {
			e.refuse(ca, "names %s, which holds no certificate in PEM form", file)
		}
	}
	if lookup(cert)+lookup(key) != "" {
		pair, err := tls.LoadX509KeyPair(lookup(cert), lookup(key))
		if err != nil {
			e.refuse(cert, "and %s must name a certificate and its key, in PEM form: %v", key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

func (e *environment) sampler() sampler {
	name := e.choice("OTEL_TRACES_SAMPLER", "always_on", "always_off", "traceidratio",
		"parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio")
	root, parentBased := strings.CutPrefix(name, "parentbased_")
	share := 1.0
	switch arg := lookup("OTEL_TRACES_SAMPLER_ARG"); {
	case root == "always_off":
		share = 0
	case root == "traceidratio" && arg != "":
		parsed, err := strconv.ParseFloat(arg, 64)
		if err == nil && parsed >= 0 && parsed <= 1 {
			share = parsed
		} else {
			e.ignore("OTEL_TRACES_SAMPLER_ARG", "is %q; use the share of traces to keep, from 0 to 1", arg)
		}
	}
	return sampler{parentBased: parentBased, bound: uint64(share * (1 << 63))}
}
