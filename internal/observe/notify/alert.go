// Package notify sends findings to Alertmanager, a webhook or a chat, as they
// begin and as they end.
package notify

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
)

const (
	firing   = "firing"
	resolved = "resolved"

	// These are alerts, but no findings.
	heartbeat findings.Code = "heartbeat"
	test      findings.Code = "test"
)

// alert is a finding as one route is told it. Its JSON form is the webhook's
// body and is kept in the state folder, so its field names are a promise.
type alert struct {
	Status   string `json:"status"`
	ID       string `json:"id"`
	Name     string `json:"name"`
	Instance string `json:"instance"`
	findings.Finding
	Ended      time.Time         `json:"ended,omitzero"`
	Note       string            `json:"note,omitempty"` // why it is resolved, if it was not seen to end
	Labels     map[string]string `json:"labels,omitempty"`
	RunbookURL string            `json:"runbook_url,omitempty"`
	StatusURL  string            `json:"status_url,omitempty"`
	ViewURL    string            `json:"view_url,omitempty"` // the view of that page that explains it
}

// settings are those of one route, with Instance filled in.
type settings struct {
	config.Alerts
	route config.Route
}

func (s settings) alert(f findings.Finding) alert {
	a := alert{
		Status: firing, ID: digest(s.Instance, key(f)), Name: alertName(f.Code), Instance: s.Instance, Finding: f,
		Labels: map[string]string{}, StatusURL: s.StatusURL, ViewURL: f.Explanation().On(s.StatusURL),
	}
	maps.Copy(a.Labels, s.Labels)
	maps.Copy(a.Labels, s.route.Labels)
	if f.Code != heartbeat {
		page, _, _ := strings.Cut(s.RunbookURL, "#")
		a.RunbookURL = page + "#" + string(f.Code)
	}
	return a
}

func (a alert) resolve(now time.Time, note string) alert {
	a.Status, a.Ended, a.Note = resolved, now.UTC(), note
	// Alertmanager refuses an end before the start, which a clock that was set back would give.
	if a.Ended.Before(a.Since) {
		a.Ended = a.Since
	}
	return a
}

// key is equal for two findings that are the same problem.
func key(f findings.Finding) string {
	return fmt.Sprintf("%s %q %q %q", f.Code, f.Pool, f.Master, f.Subject)
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:8])
}

// alertName gives the name that the Prometheus rule for the same problem has.
func alertName(code findings.Code) string {
	name := "Saltweir"
	for word := range strings.SplitSeq(string(code), "_") {
		if word == "dns" || word == "id" {
			word = strings.ToUpper(word)
		}
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}
