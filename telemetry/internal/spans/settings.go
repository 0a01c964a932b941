package spans

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

const protocolGRPC = "grpc"

// settings are what the OTEL_* variables say. The OTLP clients read their share
// of the variables again, but they pass over a bad value and send to a default
// address instead, so every value is checked here first.
type settings struct {
	enabled  bool
	protocol string
	endpoint *url.URL // nil for the standard default
	tls      *tls.Config
	secrets  []string // the values of the headers
	resource map[string]string
	sampler  sampler

	queueSize int
	batchSize int
	delay     time.Duration
	timeout   time.Duration
}

func readSettings() (settings, error) {
	var env environment
	if env.choice("OTEL_SDK_DISABLED", "false", "true") == "true" {
		return settings{}, nil
	}
	exporter := env.choice("OTEL_TRACES_EXPORTER", "otlp", "none")
	if exporter == "none" {
		return settings{}, nil
	}

	s := settings{
		protocol:  cmp.Or(env.choice(otlpName("PROTOCOL"), "http/protobuf", "http/json", protocolGRPC), "http/protobuf"),
		resource:  env.pairs("OTEL_RESOURCE_ATTRIBUTES"),
		sampler:   env.sampler(),
		tls:       env.tls(),
		secrets:   env.headerValues(),
		queueSize: env.number("OTEL_BSP_MAX_QUEUE_SIZE", 25_000, 1, 1<<22),
		batchSize: env.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512, 1, 1<<22),
		delay:     max(env.millis("OTEL_BSP_SCHEDULE_DELAY", time.Second), time.Millisecond),
	}
	s.batchSize = min(s.batchSize, s.queueSize)
	s.endpoint = env.endpoint(s.protocol)
	s.enabled = s.endpoint != nil || exporter == "otlp"

	// A timeout of 0 means none, for which a day will do.
	s.timeout = min(
		cmp.Or(env.millis("OTEL_BSP_EXPORT_TIMEOUT", 30*time.Second), longestTime),
		cmp.Or(env.millis(otlpName("TIMEOUT"), 10*time.Second), longestTime))
	env.choice(otlpName("COMPRESSION"), "gzip", "none")
	env.choice(otlpName("INSECURE"), "false", "true")
	if name := lookup("OTEL_SERVICE_NAME"); name != "" {
		s.resource["service.name"] = name
	}
	if s.tls != nil && (s.endpoint == nil || s.endpoint.Scheme != "https") {
		env.fail(otlpName("ENDPOINT"), "must begin with https:// when a certificate is set for the collector")
	}
	return s, env.err
}

func lookup(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// otlpName returns the variable that decides an exporter's setting: the one
// for traces if it is set, else the one for all signals.
func otlpName(setting string) string {
	if name := "OTEL_EXPORTER_OTLP_TRACES_" + setting; lookup(name) != "" {
		return name
	}
	return "OTEL_EXPORTER_OTLP_" + setting
}

// environment reads variables, and keeps the first fault that it finds.
type environment struct{ err error }

func (e *environment) fail(name, format string, args ...any) {
	if e.err == nil {
		e.err = fmt.Errorf("%s %s", name, fmt.Sprintf(format, args...))
	}
}

// choice returns one of allowed, or "" if the variable is not set.
func (e *environment) choice(name string, allowed ...string) string {
	value := strings.ToLower(lookup(name))
	if value != "" && !slices.Contains(allowed, value) {
		e.fail(name, "is %q; use one of: %s", lookup(name), strings.Join(allowed, ", "))
		return ""
	}
	return value
}

func (e *environment) number(name string, fallback, least, most int) int {
	value := lookup(name)
	if value == "" {
		return fallback
	}
	n, err := strconv.Atoi(value)
	if err != nil || n < least || n > most {
		e.fail(name, "is %q; use a whole number from %d to %d, without a unit", value, least, most)
		return fallback
	}
	return n
}

const longestTime = 24 * time.Hour

func (e *environment) millis(name string, fallback time.Duration) time.Duration {
	n := e.number(name, int(fallback.Milliseconds()), 0, int(longestTime.Milliseconds()))
	return time.Duration(n) * time.Millisecond
}

// pairs reads "key=value,key=value". Its faults quote nothing: values may be secret.
func (e *environment) pairs(name string) map[string]string {
	pairs := map[string]string{}
	list := lookup(name)
	if list == "" {
		return pairs
	}
	for i, entry := range strings.Split(list, ",") {
		key, escaped, found := strings.Cut(entry, "=")
		key = strings.TrimSpace(key)
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if !found || key == "" || err != nil || !utf8.ValidString(key+value) {
			e.fail(name, "has a bad entry, number %d; write key=value,key=value, with %%2C for a comma and %%25 for a percent sign", i+1)
			continue
		}
		pairs[key] = value
	}
	return pairs
}

func (e *environment) headerValues() []string {
	name := otlpName("HEADERS")
	var values []string
	for key, value := range e.pairs(name) {
		if !httpguts.ValidHeaderFieldName(key) || !httpguts.ValidHeaderFieldValue(value) {
			e.fail(name, "has a character that no header may hold; write key=value,key=value")
		}
		values = append(values, value)
	}
	return values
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
		e.fail(name, "is not a URL that begins with http:// or https://; write it like http://collector.example.org:%d", defaultPort(protocol))
	case u.User != nil:
		e.fail(name, "holds a user name, which would not be sent; put credentials in OTEL_EXPORTER_OTLP_HEADERS")
	case u.Port() != "":
		if port, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || port == 0 {
			e.fail(name, "has a bad port; use one from 1 to 65535")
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
			e.fail(ca, "must name a PEM file that saltweir can read: %v", err)
		} else if !config.RootCAs.AppendCertsFromPEM(pem) {
			e.fail(ca, "names %s, which holds no certificate in PEM form", file)
		}
	}
	if lookup(cert)+lookup(key) != "" {
		pair, err := tls.LoadX509KeyPair(lookup(cert), lookup(key))
		if err != nil {
			e.fail(cert, "and %s must name a certificate and its key, in PEM form: %v", key, err)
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
			e.fail("OTEL_TRACES_SAMPLER_ARG", "is %q; use the share of traces to keep, from 0 to 1", arg)
		}
	}
	return sampler{parentBased: parentBased, bound: uint64(share * (1 << 63))}
}
