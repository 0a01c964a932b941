package notify

import (
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
)

// format is what one type of receiver takes.
type format struct {
	batch int // the most alerts in a request
	body  func(alerts []alert, now time.Time) any
}

var formats = map[string]format{
	config.Alertmanager: {64, alertmanagerBody},
	config.Webhook:      {1, func(alerts []alert, _ time.Time) any { return alerts[0] }},
	config.Slack:        {10, chatBody},
}

// Alertmanager forgets its alerts when it restarts, and ends each at the time
// that it was last given. These are Prometheus's own figures for the same job.
const (
	resendEvery = time.Minute
	lapseAfter  = 4 * resendEvery
)

type postableAlert struct {
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	StartsAt     time.Time         `json:"startsAt"`
	EndsAt       time.Time         `json:"endsAt"`
	GeneratorURL string            `json:"generatorURL,omitempty"`
}

func alertmanagerBody(alerts []alert, now time.Time) any {
	body := make([]postableAlert, len(alerts))
	for i, a := range alerts {
		// Alertmanager's templates pass labels and annotations to chats as markup.
		if a.Message = inert(a.Message); a.Code == findings.NoisyPeer {
			a.Subject = inert(a.Subject)
		}
		labels := withoutEmpty(map[string]string{
			"alertname": a.Name, "code": string(a.Code), "severity": string(a.Severity), "instance": a.Instance,
			"pool": a.Pool, "master": a.Master, "subject": a.Subject, "source": "saltweir",
		})
		maps.Copy(labels, a.Labels)
		if a.Status == firing {
			a = a.resolve(now.Add(lapseAfter), "")
		}
		body[i] = postableAlert{
			Labels: labels, StartsAt: a.Since, EndsAt: a.Ended, GeneratorURL: a.ViewURL,
			Annotations: withoutEmpty(map[string]string{"summary": a.Message, "description": a.Remedy, "runbook_url": a.RunbookURL, "note": a.Note}),
		}
	}
	return body
}

func withoutEmpty(m map[string]string) map[string]string {
	maps.DeleteFunc(m, func(_, value string) bool { return value == "" })
	return m
}

func alertmanagerURL(base *url.URL) *url.URL {
	const path = "/api/v2/alerts"
	u := *base
	u.Path, u.RawPath = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), path)+path, ""
	return &u
}
