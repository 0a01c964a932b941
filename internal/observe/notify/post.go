package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/saltweir/saltweir/config"
	configfile "github.com/saltweir/saltweir/internal/settings"
	"github.com/saltweir/saltweir/report"
)

// refusal is an answer other than 2xx. Its body is never read, since some servers repeat the URL there.
type refusal struct {
	status     int
	retryAfter time.Duration
}

func (r refusal) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("it answered %d %s", r.status, http.StatusText(r.status)))
	switch {
	case r.status == http.StatusUnauthorized, r.status == http.StatusForbidden:
		return text + "; check the URL, and basic_auth or bearer_token"
	case r.status == http.StatusNotFound, r.status == http.StatusMethodNotAllowed, r.status == http.StatusGone:
		return text + "; check the URL's path, and the route's type"
	case r.status/100 == 3:
		return text + "; a redirect is not followed, so give the URL that it leads to"
	case r.final():
		return text + "; check the route's type, and whether the URL should be https"
	default:
		return text
	}
}

// final says that the same body would be refused again, and hold up all behind it.
func (r refusal) final() bool {
	return r.status == http.StatusBadRequest || r.status == http.StatusRequestEntityTooLarge || r.status == http.StatusUnprocessableEntity
}

// post makes one request. Its error shows no more of the URL than the host and port.
func post(ctx context.Context, route config.Route, target config.Secret, alerts []alert) error {
	u, err := configfile.ReadURL(target)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, route.Timeout)
	defer cancel()
	req, err := request(ctx, route, u, alerts)
	if err != nil {
		return err
	}
	secure, err := tlsConfig(route.TLS)
	if err != nil {
		return err
	}
	// Alerts are rare, so each request has a new connection: none is stale when it matters.
	client := http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(req)
	if err != nil {
		return explain(err, route)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return nil
	}
	seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16) // without one, our own delay applies
	return refusal{resp.StatusCode, time.Duration(seconds) * time.Second}
}

func request(ctx context.Context, route config.Route, u *url.URL, alerts []alert) (*http.Request, error) {
	if route.Type == config.Alertmanager {
		u = alertmanagerURL(u)
	}
	body, err := json.Marshal(formats[route.Type].body(alerts, time.Now()))
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, explain(err, route)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "saltweir")
	password, passwordErr := configfile.ReadSecret(route.Password)
	token, tokenErr := configfile.ReadSecret(route.BearerToken)
	if route.Username != "" {
		req.SetBasicAuth(route.Username, password)
	} else if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return req, errors.Join(passwordErr, tokenErr)
}

func tlsConfig(files config.RouteTLS) (*tls.Config, error) {
	c := &tls.Config{ServerName: files.ServerName}
	if files.CA != "" {
		pem, err := os.ReadFile(files.CA)
		if err != nil {
			return nil, fmt.Errorf("tls.ca: %w", err)
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls.ca: %s holds no certificate", files.CA)
		}
	}
	if files.Cert != "" {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			return nil, fmt.Errorf("tls.cert and tls.key: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}

// explain leaves out the URL that net/http puts in its errors.
func explain(err error, route config.Route) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %v", route.Timeout)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return errors.New("its certificate is signed by an unknown CA; give that CA's certificate as tls.ca")
	}
	// What net/http quotes came from the server, which may be repeating the request.
	text, _, _ := strings.Cut(err.Error(), `"`)
	return errors.New(report.Text(strings.TrimRight(text, ": ")))
}

// receiver names a URL for people.
func receiver(target config.Secret) string {
	u, err := configfile.ReadURL(target)
	if err != nil {
		return target.File
	}
	return u.Scheme + "://" + u.Host
}
