package logs

import (
	"cmp"
	"context"
	"log/slog"
	"strings"

	"github.com/saltweir/saltweir/report"
)

func (e *Events) health(h *report.Health) {
	level := slog.LevelInfo
	if h.State == report.Down || h.State == report.Degraded {
		level = slog.LevelWarn
	}
	e.log.Log(context.Background(), level, "master is "+string(h.State),
		"pool", h.Pool, "master", h.Master, "previous", string(h.Previous), "reason", sentence(h.Reason))
}

func (e *Events) move(m *report.Move) {
	level, message := slog.LevelWarn, "failover"
	if m.Planned {
		level, message = slog.LevelInfo, "planned change of master"
	}
	const rest = "the other masters" // under spread
	e.log.Log(context.Background(), level, message, "pool", m.Pool, "from", cmp.Or(m.From, rest), "to", cmp.Or(m.To, rest), "reason", sentence(m.Reason))
}

func (e *Events) serving(s *report.Serving) {
	if s.Master == "" {
		e.log.Error("pool has no live master; requests are held until one is back", "pool", s.Pool)
		return
	}
	e.log.Info("pool is serving", "pool", s.Pool, "master", s.Master)
}

func (e *Events) wrongPublishPort(w *report.WrongPublishPort) {
	if w.Problem == "" {
		e.log.Info("master advertises the pool's publish port again", "pool", w.Pool, "master", w.Master)
		return
	}
	e.log.Error("master advertises the wrong publish port", "pool", w.Pool, "master", w.Master, "problem", sentence(w.Problem))
}

func (e *Events) lookup(l *report.Lookup) {
	name, failing := source[string]{l.Pool, l.Name}, l.Error != ""
	e.mu.Lock()
	wasFailing := e.failingNames[name]
	if failing {
		e.failingNames[name] = true
	} else {
		delete(e.failingNames, name)
	}
	e.mu.Unlock()

	addresses := make([]string, len(l.Addresses))
	for i, address := range l.Addresses {
		addresses[i] = address.String()
		if address.Port() == 0 {
			addresses[i] = address.Addr().String()
		}
	}
	about := []any{"pool", l.Pool, "name", l.Name, "addresses", strings.Join(addresses, ",")}
	switch {
	case failing && wasFailing:
	case failing && len(addresses) == 0:
		e.log.Warn("master's name does not resolve; it will be tried again", append(about, "error", sentence(l.Error))...)
	case failing:
		e.log.Warn("master's name does not resolve; keeping its last addresses", append(about, "error", sentence(l.Error))...)
	case wasFailing:
		e.log.Info("master's name resolves again", about...)
	case l.Changed:
		e.log.Info("master's name has new addresses", about...)
	}
}
