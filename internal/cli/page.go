package cli

import (
	"context"
	"net"
	"net/netip"
	"os"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/view"
)

// linked ends a verb's answer for people with a link to the same on the page.
func linked[T any](cmd *cobra.Command, t *target, to view.Address, forPeople func(*console.Printer, T)) func(*console.Printer, T) {
	return func(p *console.Printer, answer T) {
		p.Page = t.page(cmd.Context())
		forPeople(p, answer)
		p.Link(to)
	}
}

// single gives a view's filter, which holds one word or none.
func single(words []string) string {
	if len(words) != 1 {
		return ""
	}
	return words[0]
}

// page returns the URL of the running saltweir's page, or "" if that cannot be told.
func (t *target) page(ctx context.Context) string {
	if t.admin != "" {
		c, err := t.client()
		if err != nil {
			return ""
		}
		return c.URL()
	}
	cfg, err := send(ctx, t, control.Settings, struct{}{})
	if err != nil {
		return ""
	}
	return pageOf(cfg)
}

func pageOf(cfg config.Config) string {
	host, port, err := net.SplitHostPort(cfg.Admin)
	if cfg.Alerts.StatusURL != "" || err != nil || port == "0" {
		return cfg.Alerts.StatusURL
	}
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return ""
		}
	}
	var web struct {
		TLS map[string]any `yaml:"tls_server_config"`
	}
	if cfg.AdminWebConfig != "" {
		if text, err := os.ReadFile(cfg.AdminWebConfig); err != nil || yaml.Unmarshal(text, &web) != nil {
			return ""
		}
	}
	if len(web.TLS) > 0 {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "http://" + net.JoinHostPort(host, port)
}
