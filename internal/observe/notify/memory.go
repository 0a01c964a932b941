package notify

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
)

// memory is the file by which a restart neither repeats an alert nor leaves one
// firing for ever. Losing it costs no more than that, so it is never synced.
type memory struct {
	path    string
	log     *slog.Logger
	last    []byte
	failing bool
}

// remembered is what one URL has been told, under a digest that does not give the URL away.
type remembered struct {
	Firing []alert `json:"firing,omitempty"`
	Unsent []alert `json:"unsent,omitempty"`
}

func newMemory(dir string, log *slog.Logger) *memory {
	return &memory{path: filepath.Join(dir, "alerts.json"), log: log, last: []byte("{}")}
}

func remember(senders map[string]*sender) map[string]remembered {
	state := map[string]remembered{}
	for id, s := range senders {
		if r := (remembered{s.firing(), s.unsent()}); len(r.Firing)+len(r.Unsent) > 0 {
			state[id] = r
		}
	}
	return state
}

func (m *memory) restore(senders map[string]*sender) {
	data, err := os.ReadFile(m.path)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	var state map[string]remembered
	if m.last = data; err == nil {
		err = json.Unmarshal(data, &state)
	}
	if err != nil && len(senders) > 0 {
		m.log.Warn("the alerts of the last run cannot be read, so some may be sent again or never resolved", "file", m.path, "error", err.Error())
		return
	}
	for id, s := range senders {
		s.queue = state[id].Unsent
		for _, a := range state[id].Firing {
			s.open[key(a.Finding)], s.restored[key(a.Finding)] = a, true
		}
	}
}

func (m *memory) save(state map[string]remembered) {
	data, err := json.Marshal(state)
	_, missing := os.Stat(m.path)
	if err == nil && (bytes.Equal(data, m.last) && missing == nil || missing != nil && len(state) == 0) {
		return
	}
	if err == nil {
		err = os.WriteFile(m.path+".new", data, 0o600)
	}
	if err == nil {
		err = os.Rename(m.path+".new", m.path)
	}
	if err == nil {
		m.last = data
	} else if !m.failing {
		m.log.Warn("the alerts cannot be saved, so a restart may send some again or never resolve them", "error", err.Error())
	}
	m.failing = err != nil
}
