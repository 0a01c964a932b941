package logs

import (
	"net/netip"
	"strings"

	"github.com/saltweir/saltweir/report"
)

func (e *Events) request(r *report.Request) {
	if !e.debug() {
		return
	}
	about := []any{"pool", r.Pool, "master", r.Master, "peer", r.Peer.String(), "kind", string(r.Kind), "outcome", string(r.Outcome)}
	about = withText(about, "minion", r.MinionID)
	about = withText(about, "command", r.Command)
	about = withText(about, "detail", r.Detail)
	e.log.Debug("request", append(about,
		"request_bytes", r.RequestBytes, "reply_bytes", r.ReplyBytes,
		"queue_seconds", r.QueueTime.Seconds(), "master_seconds", r.MasterTime.Seconds())...)
}

func (e *Events) publish(p *report.Publish) {
	if p.Outcome == report.NoMinions && !p.Relayed && e.unheard.allow(source[string]{p.Pool, p.Master}) {
		e.log.Warn("a publish reached no minion, because none listens to this master; run jobs on an active master",
			"pool", p.Pool, "master", p.Master)
	}
	if e.debug() {
		e.log.Debug("publish", "pool", p.Pool, "master", p.Master, "outcome", string(p.Outcome),
			"bytes", p.Bytes, "subscribers", p.Subscribers, "paced", p.Paced)
	}
}

func (e *Events) refusal(r *report.Refusal) {
	throttle, listed := e.refusals[r.Cause]
	if !listed {
		throttle = e.refusals[otherCause]
	}
	if !throttle.allow(source[netip.Addr]{r.Pool, r.Peer.Addr().Unmap()}) {
		return
	}
	about := []any{"pool", r.Pool, "port", string(r.Port), "cause", string(r.Cause)}
	if r.Peer.IsValid() {
		about = append(about, "peer", r.Peer.String())
	}
	about = withText(about, "minion", r.MinionID)
	e.log.Warn("refused", append(about, "detail", sentence(r.Detail))...)
}

func (e *Events) summarize() {
	for cause, throttle := range e.refusals {
		peers, others := throttle.summarize()
		for _, peer := range peers {
			about := []any{"pool", peer.pool, "cause", string(cause)}
			if peer.who.IsValid() {
				about = append(about, "peer", peer.who.String())
			}
			e.log.Warn("refused again", append(about, "suppressed", peer.suppressed)...)
		}
		if others > 0 {
			e.log.Warn("refused more peers than the log can name; see /api/v1/offenders", "cause", string(cause), "suppressed", others)
		}
	}
	masters, others := e.unheard.summarize()
	for _, master := range masters {
		e.log.Warn("more publishes reached no minion", "pool", master.pool, "master", master.who, "suppressed", master.suppressed)
	}
	if others > 0 {
		e.log.Warn("more publishes reached no minion", "suppressed", others)
	}
}

// withText adds a peer's text to a line, unless it is empty.
func withText(about []any, key, text string) []any {
	if text == "" {
		return about
	}
	return append(about, key, report.Text(text))
}

// sentence makes our own words safe. Any peer's text in them should be escaped
// already, so backslashes alone are no reason to escape them again.
func sentence(s string) string {
	if plain := strings.ReplaceAll(s, `\`, " "); report.Text(plain) == plain {
		return s
	}
	return report.Text(s)
}
