package admin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/crypto/bcrypt"
)

// Secure gives the port exporter-toolkit's web config, if webConfig is not
// empty, and further names to answer to on loopback. Call it before Run.
func (s *Server) Secure(webConfig string, hosts []string) error {
	s.webConfig, s.hosts = webConfig, append(s.hosts, hosts...)
	return CheckWebConfig(webConfig)
}

// CheckWebConfig reads a web config and the certificates that it names. Its
// error is ready to print.
func CheckWebConfig(file string) error {
	err := web.Validate(file)
	if err == nil {
		return nil
	}
	cause, remedy := strings.Join(strings.Fields(err.Error()), " "), "docs/security.md has an example"
	var unreadable *fs.PathError
	switch {
	case errors.As(err, &unreadable) && unreadable.Path == file:
		cause, remedy = unreadable.Err.Error(), "check admin_web_config or --admin-web-config"
	case errors.Is(err, bcrypt.ErrHashTooShort), strings.HasPrefix(cause, "crypto/bcrypt:"):
		// bcrypt's own message may quote a part of the password.
		cause, remedy = "a password under basic_auth_users is not a bcrypt hash", "make one with `htpasswd -nBC 10 USER`"
	}
	return fmt.Errorf("the admin port's web config %s cannot be used: %s; %s", file, cause, remedy)
}

// serve adds TLS and basic auth, as the web config says.
func (s *Server) serve(server *http.Server, listener net.Listener, log *slog.Logger) error {
	return web.Serve(listener, server, &web.FlagConfig{WebConfigFile: &s.webConfig}, slog.New(warningsOnly{log.Handler()}))
}

// warningsOnly drops exporter-toolkit's greetings, which repeat saltweir's own.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

// guardHost is against DNS rebinding: a web site that points its own name at
// 127.0.0.1 could otherwise read a loopback port through a visitor's browser.
// A port on any other address has names that saltweir cannot know.
func (s *Server) guardHost(next http.Handler) http.Handler {
	if !s.listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := hostOf(r.Host); !s.answersTo(host) {
			http.Error(w, fmt.Sprintf("the admin port is on loopback, and does not answer to the name %q; use localhost, or add the name to admin_hosts", host),
				http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) answersTo(host string) bool {
	ip, _ := netip.ParseAddr(host)
	// A health check may send no Host. A browser always does.
	return host == "" || host == "localhost" || ip.IsLoopback() ||
		slices.ContainsFunc(s.hosts, func(own string) bool { return hostOf(own) == host })
}

// hostOf drops the port, which a tunnel changes.
func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.TrimSuffix(strings.ToLower(strings.Trim(address, "[]")), ".")
}
