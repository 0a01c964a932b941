package settings

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/config"
)

// ReadSecret returns a secret's value. A file is read each time, so it may be replaced.
func ReadSecret(s config.Secret) (string, error) {
	if s.File == "" {
		return s.Value, nil
	}
	data, err := readRegular(s.File)
	if err != nil {
		return "", fmt.Errorf("cannot read %q: %w; check the path, and that saltweir's user may read it", s.File, err)
	}
	text := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if text == "" || strings.ContainsFunc(text, unicode.IsControl) {
		return "", fmt.Errorf("%q does not hold exactly one line; put the value in it and nothing else, as UTF-8", s.File)
	}
	return text, nil
}

// ReadURL is ReadSecret for an entry of Route.URLs. Its error does not hold the URL.
func ReadURL(s config.Secret) (*url.URL, error) {
	text, err := ReadSecret(s)
	if err != nil {
		return nil, err
	}
	if _, err := parseURL(text); err != nil {
		return nil, fmt.Errorf("in %q, %w", s, err)
	}
	return url.Parse(text)
}

func parseURL(s string) (string, error) {
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsFunc(s, unicode.IsSpace) {
		return "", errors.New("the value is not one http or https URL; write one like http://192.0.2.20:9093, " +
			"with any odd character of a password percent-encoded")
	}
	if u.Port() != "" {
		if _, err := parsePort(u.Port()); err != nil {
			return "", errors.New("the URL's port is out of range; give one from 1 to 65535")
		}
	}
	return s, nil
}

// parseLink reads a URL that is shown to everyone who gets an alert.
func parseLink(s string) (string, error) {
	u, err := url.Parse(s)
	switch {
	case err != nil || !strings.HasPrefix(s[len(u.Scheme):], "://") || strings.ContainsAny(s, " <>|"):
		return "", errors.New("the value is not a URL; write one like https://wiki.example.org")
	case u.User != nil:
		return "", errors.New("the URL holds a user or a password, which every alert would show; remove that")
	}
	return s, nil
}

func holdsSecret(s string) bool {
	return strings.Contains(s, "password") || strings.Contains(s, "token")
}

func parseSecret(s string) (string, error) {
	if strings.ContainsFunc(s, unicode.IsControl) {
		return "", errors.New("the value has a line break or another control character; remove it")
	}
	return s, nil
}

func parseRouteType(s string) (string, error) {
	if strings.EqualFold(s, "mattermost") {
		return config.Slack, nil
	}
	return oneOf(config.Alertmanager, config.Webhook, config.Slack)(s)
}

func parseSeverity(s string) (string, error) {
	if strings.EqualFold(s, "warn") { // as log.level has it
		return "warning", nil
	}
	return oneOf("critical", "warning", "info")(s)
}

var (
	labelForm = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_]*$`)
	ownLabels = []string{"alertname", "code", "severity", "instance", "pool", "master", "subject", "source"}
)

func labels(name string, field *map[string]string) key {
	return key{name: name, read: func(v value) error {
		if v.isNull() {
			return nil
		}
		if !v.isMap() {
			return v.errorf("expected names and values; write them as in {team: ops}")
		}
		entries, err := v.entries(map[*yaml.Node]bool{})
		if err != nil || len(entries) == 0 {
			return err
		}
		*field = map[string]string{}
		for _, entry := range slices.Backward(entries) {
			switch {
			case !labelForm.MatchString(entry.name):
				return errorAt(entry.origin, "%q cannot name a label; use letters, digits and _, and begin with a letter", entry.name)
			case slices.Contains(ownLabels, entry.name):
				return errorAt(entry.origin, "saltweir sets the label %q itself; choose another name", entry.name)
			}
			if (*field)[entry.name], err = entry.text(); err != nil {
				return err
			}
		}
		return nil
	}}
}

// routeURLs holds the two keys that together make a route's URLs.
type routeURLs struct{ values, files []string }

func (r *reader) urlsOf(route *config.Route) *routeURLs {
	if r.urls[route] == nil {
		r.urls[route] = new(routeURLs)
	}
	return r.urls[route]
}

func defaultRoute() config.Route {
	return config.Route{MinSeverity: "warning", Timeout: 10 * time.Second}
}

func (r *reader) readRoute(v value, route *config.Route) error {
	*route = defaultRoute()
	route.Origin = v.origin
	return v.readMap(r.routeKeys(route))
}

func (r *reader) finishAlerts(a *config.Alerts) error {
	for i := range a.Routes {
		route := &a.Routes[i]
		urls := r.urlsOf(route)
		route.Name = cmp.Or(route.Name, route.Type)
		for _, text := range urls.values {
			route.URLs = append(route.URLs, config.Secret{Value: text})
		}
		for _, file := range urls.files {
			route.URLs = append(route.URLs, config.Secret{File: file})
		}
		if err := r.checkRoute(route); err != nil {
			return err
		}
		if j := slices.IndexFunc(a.Routes[:i], func(other config.Route) bool { return other.Name == route.Name }); j >= 0 {
			return errorAt(r.origin(&route.Name, route), "the route at %s is also named %q; give each route a name of its own", a.Routes[j].Origin, route.Name)
		}
		if !r.peek {
			if err := r.checkRouteFiles(route); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) checkRoute(route *config.Route) error {
	password, token, urls := &route.Password, &route.BearerToken, r.urlsOf(route)
	switch {
	case route.Type == "":
		return errorAt(route.Origin, "this route has no type; add type: alertmanager, webhook or slack")
	case len(route.URLs) == 0:
		return errorAt(route.Origin, "route %q has no URL; add url, or url_file if it holds a secret", route.Name)
	case route.Heartbeat && route.Type != config.Alertmanager:
		return errorAt(r.origin(&route.Heartbeat), "heartbeat has no meaning for type %s; remove it", route.Type)
	case password.Value != "" && password.File != "":
		return errorAt(r.origin(&password.File), "password and password_file are both set; keep one")
	case token.Value != "" && token.File != "":
		return errorAt(r.origin(&token.File), "bearer_token and bearer_token_file are both set; keep one")
	case route.Username == "" && *password != config.Secret{}:
		return errorAt(r.origin(&password.Value, &password.File), "basic_auth has no username; add one")
	case route.Username != "" && *token != config.Secret{}:
		return errorAt(r.origin(&token.Value, &token.File), "a request can carry basic_auth or a bearer token, not both; keep one")
	case (route.TLS.Cert == "") != (route.TLS.Key == ""):
		return errorAt(r.origin(&route.TLS.Cert, &route.TLS.Key), "cert and key go together; give both or neither")
	case route.TLS != config.RouteTLS{} && slices.ContainsFunc(urls.values, func(u string) bool { return strings.EqualFold(u[:5], "http:") }):
		return errorAt(r.origin(&urls.values), "route %q has tls settings, but an http URL would not use them; write https, or remove tls", route.Name)
	}
	for i, u := range route.URLs {
		if slices.Contains(route.URLs[:i], u) {
			return errorAt(r.origin(&urls.values, &urls.files), "route %q lists a URL twice; remove one of the two", route.Name)
		}
	}
	return nil
}

func (r *reader) checkRouteFiles(route *config.Route) error {
	urls := r.urlsOf(route)
	for i, file := range urls.files {
		if _, err := ReadURL(config.Secret{File: file}); err != nil {
			return r.given[&urls.files[i]].errorf("%w", err)
		}
	}
	for _, secret := range []*config.Secret{&route.Password, &route.BearerToken} {
		if _, err := ReadSecret(*secret); err != nil {
			return r.given[&secret.File].errorf("%w", err)
		}
	}
	if route.TLS.CA != "" {
		if _, err := r.readCertificates(&route.TLS.CA); err != nil {
			return err
		}
	}
	if route.TLS.Cert == "" {
		return nil
	}
	return r.checkKeyPair(&route.TLS.Cert, &route.TLS.Key)
}
