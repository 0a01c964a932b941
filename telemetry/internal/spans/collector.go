package spans

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/saltweir/saltweir/report"
)

// collector is the connection to an OTLP receiver.
type collector struct {
	name     string // safe to log
	client   otlptrace.Client
	throttle *throttle
	startErr error
	timeout  time.Duration
	redactor *strings.Replacer
	// partial reads a partial success, whose error type the clients keep private.
	partial *regexp.Regexp
}

func newCollector(s settings) *collector {
	c := &collector{
		name: fmt.Sprintf("http://localhost:%d", defaultPort(s.protocol)),
		throttle: &throttle{Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			TLSClientConfig:     s.tls,
			TLSHandshakeTimeout: 10 * time.Second,
			IdleConnTimeout:     90 * time.Second,
		}},
		timeout:  s.timeout,
		redactor: newRedactor(slices.Collect(maps.Values(s.headers))),
		partial:  regexp.MustCompile(`(?s)^OTLP partial success: .*\((\d+) spans rejected\)$`),
	}
	if s.endpoint != nil {
		c.name = s.endpoint.Scheme + "://" + cmp.Or(s.endpoint.Host, s.endpoint.Path)
	}

	// Enough to ride out a collector's restart. The default, a minute, would
	// keep a real outage out of the log and the metrics for as long.
	retry := otlptracehttp.RetryConfig{
		Enabled:         true,
		InitialInterval: 200 * time.Millisecond,
		MaxInterval:     time.Second,
		MaxElapsedTime:  3 * time.Second,
	}
	if s.protocol == protocolGRPC {
		// By default gRPC waits up to two minutes to redial.
		redial := backoff.DefaultConfig
		redial.BaseDelay, redial.MaxDelay = 200*time.Millisecond, 2*time.Second
		options := []otlptracegrpc.Option{
			otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig(retry)),
			otlptracegrpc.WithHeaders(s.headers),
			otlptracegrpc.WithTimeout(s.timeout),
			otlptracegrpc.WithDialOption(
				grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: 10 * time.Second}),
				grpc.WithUnaryInterceptor(c.throttle.intercept)),
		}
		if s.endpoint == nil {
			options = append(options, otlptracegrpc.WithEndpointURL(c.name))
		}
		c.client = otlptracegrpc.NewClient(options...)
		return c
	}
	web := &http.Client{
		Transport: c.throttle,
		// A redirect would hand the headers to another host, or turn the
		// export into a GET that seems to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	encoding := otlptracehttp.EncodingProtobuf
	if s.protocol == protocolJSON {
		encoding = otlptracehttp.EncodingJSON
	}
	options := []otlptracehttp.Option{
		otlptracehttp.WithRetry(retry), otlptracehttp.WithHTTPClient(web), otlptracehttp.WithHeaders(s.headers), otlptracehttp.WithEncoding(encoding),
	}
	if s.endpoint == nil {
		options = append(options, otlptracehttp.WithEndpointURL(c.name+"/v1/traces"))
	}
	c.client = otlptracehttp.NewClient(options...)
	return c
}

// Check tries an export with no spans in it. Its error is safe to show.
func Check(ctx context.Context) (name string, err error) {
	s, faults := readSettings()
	if len(faults) > 0 {
		return "", faults[0]
	}
	if !s.enabled {
		return "", nil
	}
	c := newCollector(s)
	c.start(ctx)
	defer c.stop(ctx)
	_, err = c.upload(ctx, []*tracepb.ResourceSpans{{}}, 1)
	return c.name, err
}

// start dials nothing. If it fails, so does every upload: traffic goes on.
func (c *collector) start(ctx context.Context) { c.startErr = c.client.Start(ctx) }

func (c *collector) stop(ctx context.Context) {
	_ = c.client.Stop(ctx) // every span has been counted by now
	c.throttle.CloseIdleConnections()
}

// upload sends a message of n spans. It returns how many were lost, and if any
// were, a reason that is safe to log.
func (c *collector) upload(ctx context.Context, message []*tracepb.ResourceSpans, n int) (lost int, err error) {
	if c.startErr != nil {
		return n, c.redact(c.startErr)
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	err = c.client.UploadTraces(ctx, message)
	if err == nil {
		return 0, nil
	}
	lost = n
	if match := c.partial.FindStringSubmatch(err.Error()); match != nil {
		if rejected, err := strconv.Atoi(match[1]); err == nil {
			lost = min(rejected, n)
		}
	}
	if lost == 0 {
		return 0, nil
	}
	return lost, c.redact(err)
}

// redact makes an error fit for the log. It may quote the collector's answer,
// which may be a whole web page, and may quote our headers.
func (c *collector) redact(err error) error {
	const longest = 400
	text := c.redactor.Replace(err.Error())
	if len(text) > longest {
		text = text[:longest] + "..."
	}
	return errors.New(report.Text(text))
}

// newRedactor hides each secret, and each word of one too: an answer may quote
// a token without its "Bearer", or escape its punctuation.
func newRedactor(secrets []string) *strings.Replacer {
	const shortest = 4 // hiding a tenant id of "1" would only garble addresses
	parts := slices.Clone(secrets)
	for _, secret := range secrets {
		parts = append(parts, strings.Fields(secret)...)
		parts = append(parts, strings.FieldsFunc(secret, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r)
		})...)
	}
	slices.SortFunc(parts, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, part := range parts {
		if len(part) >= shortest {
			pairs = append(pairs, part, "[redacted]")
		}
	}
	return strings.NewReplacer(pairs...)
}
