package notify

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
)

// Trial is how a test alert fared at one URL. Its JSON form is that of
// `saltweir alert test`, so its field names are a promise.
type Trial struct {
	Route     string `json:"route"`
	Type      string `json:"type"`
	Receiver  string `json:"receiver"` // the URL without its secrets
	Delivered bool   `json:"delivered"`
	Error     string `json:"error,omitempty"`
}

// Try sends a test alert to every URL, once. With no severity, it has the
// lowest that the route takes.
func Try(ctx context.Context, cfg config.Alerts, severity string) []Trial {
	var trials []Trial
	var sends []func() error
	now := time.Now().UTC()
	for _, route := range cfg.Routes {
		a := settingsOf(cfg, route).alert(findings.Finding{
			Code: test, Severity: findings.Severity(cmp.Or(severity, route.MinSeverity)), Since: now,
			Subject: now.Format(time.RFC3339), // or Alertmanager would take a second test for the first
			Message: "someone has run `saltweir alert test`", Remedy: "Nothing needs doing: this route works.",
		})
		for _, target := range route.URLs {
			trials = append(trials, Trial{Route: route.Name, Type: route.Type, Receiver: receiver(target)})
			sends = append(sends, func() error {
				// Alertmanager would pass on nothing that ended within its group_wait, so there it is left to lapse.
				if err := post(ctx, route, target, []alert{a}); err != nil || route.Type != config.Webhook {
					return err
				}
				return post(ctx, route, target, []alert{a.resolve(time.Now(), "")})
			})
		}
	}
	var all sync.WaitGroup
	for i, send := range sends {
		all.Go(func() {
			err := send()
			if trials[i].Delivered = err == nil; err != nil {
				trials[i].Error = err.Error()
			}
		})
	}
	all.Wait()
	return trials
}
