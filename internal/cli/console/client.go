package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// patience is for one answer of a saltweir that may be frozen.
const patience = 10 * time.Second

// Client reads a running saltweir's API.
type Client struct {
	base      url.URL
	transport http.RoundTripper
	remote    bool // the transport does not explain its own errors
}

// OverSocket returns a Client for a transport that reaches the control socket.
func OverSocket(transport http.RoundTripper) *Client {
	return &Client{base: url.URL{Scheme: "http", Host: "saltweir"}, transport: transport}
}

// OverAdminPort returns a Client for HOST:PORT or a URL.
func OverAdminPort(address string) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" {
		// The address is not quoted, since it may hold a password.
		return nil, errors.New("--admin: give HOST:PORT, or a URL that begins with http:// or https://")
	}
	return &Client{base: *base, transport: &http.Transport{DisableKeepAlives: true}, remote: true}, nil
}

// URL returns the admin port's, without its password.
func (c *Client) URL() string {
	base := c.base
	base.User = nil
	return base.String()
}

type notFound struct{ error }

func (notFound) Is(target error) bool { return target == errors.ErrUnsupported }

// get reads a route under /api/v1. It leaves out the parameters that are empty.
func get[T any](ctx context.Context, c *Client, route string, query url.Values) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	target := c.base
	target.User, target.Path = nil, strings.TrimSuffix(target.Path, "/")+"/api/v1/"+route
	for name := range query {
		if query.Get(name) == "" {
			query.Del(name)
		}
	}
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return answer, err
	}
	if password, ok := c.base.User.Password(); ok {
		request.SetBasicAuth(c.base.User.Username(), password)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil && c.remote {
		return answer, fmt.Errorf("no saltweir answers on %s (%w); start it, or check --admin", target.Host, err)
	} else if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
			return answer, fmt.Errorf("the answer of %s to %s cannot be read: %w", target.Host, target.Path, err)
		}
		return answer, nil
	case http.StatusUnauthorized:
		return answer, fmt.Errorf("%s wants a password; on saltweir's host leave --admin out, and elsewhere give https://USER:PASSWORD@%[1]s", target.Host)
	case http.StatusNotFound:
		return answer, notFound{fmt.Errorf("%s has no route %s; is it a saltweir of this release?", target.Host, target.Path)}
	default:
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		return answer, fmt.Errorf("%s answered %s: %s", target.Host, response.Status, strings.TrimSpace(string(reason)))
	}
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
