package jobs

import (
	"maps"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Handover is the jobs that may still be running, for another process to follow. Those
// that have ended it learns of from the engines, if at all. Its tags are a promise.
type Handover struct {
	At      time.Time             `json:"at"`
	Runs    []runRecord           `json:"runs"`
	Lapsed  []lapseRecord         `json:"lapsed"`
	Engines map[string]linkRecord `json:"engines"`
	ByKeys  []jobRecord           `json:"by_keys"`
}

type runRecord struct {
	JID      string               `json:"jid"`
	Function string               `json:"function"`
	Master   string               `json:"master"`
	User     string               `json:"user"`
	Start    time.Time            `json:"start"`
	Heard    bool                 `json:"heard"`
	Polled   map[string]time.Time `json:"polled"` // by the minions that are awaited
}

type lapseRecord struct {
	JID     string          `json:"jid"`
	Master  string          `json:"master"`
	At      time.Time       `json:"at"`
	Minions map[string]bool `json:"minions"`
}

// linkRecord says that all which one run of an engine had to tell was heard, up to a moment.
type linkRecord struct {
	Run     string                `json:"run"`
	Polled  time.Time             `json:"polled"`
	Missed  time.Time             `json:"missed"`
	Runners map[string]RunningJob `json:"runners"`
}

// jobRecord is a job whose publish was read with a key.
type jobRecord struct {
	JID         string         `json:"jid"`
	Function    string         `json:"function"`
	TargetType  string         `json:"target_type"`
	Pool        string         `json:"pool"`
	Master      string         `json:"master"`
	Start       time.Time      `json:"start"`
	Glob        string         `json:"glob"`
	List        []string       `json:"list"`
	Traceparent string         `json:"traceparent"`
	Returns     []returnRecord `json:"returns"`
}

type returnRecord struct {
	ID       string    `json:"id"`
	Received time.Time `json:"at"`
	Retcode  int       `json:"retcode,omitempty"`
	Success  bool      `json:"ok"`
}

// Handover returns what the Follower and its Table know now.
func (f *Follower) Handover() Handover {
	f.mu.Lock()
	defer f.mu.Unlock()
	h := Handover{At: f.opts.Now(), Engines: map[string]linkRecord{}}
	for _, r := range f.runs.byJID {
		record := runRecord{r.JID, r.Function, r.master, r.user, r.start, r.heard, map[string]time.Time{}}
		for id, t := range r.awaited {
			record.Polled[id] = t.polled
		}
		h.Runs = append(h.Runs, record)
	}
	for jid, l := range f.runs.lapsed {
		h.Lapsed = append(h.Lapsed, lapseRecord{jid, l.master, l.at, maps.Clone(l.minions)})
	}
	for master, l := range f.links {
		h.Engines[master] = linkRecord{l.run, l.polled, l.missed, maps.Clone(l.runners)}
	}
	h.ByKeys = f.table.writeDown(h.At)
	return h
}

func (t *Table) writeDown(now time.Time) (records []jobRecord) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for element := t.byRank[confirmed].Front(); element != nil; element = element.Next() {
		j := element.Value.(*job)
		if !j.heard || j.announced || j.finished || now.Sub(j.start) >= giveUp {
			continue
		}
		record := jobRecord{j.JID, j.Function, j.TargetType, j.pools[0], j.master, j.start, j.glob, j.list, j.traceparent, nil}
		for id, a := range j.returns {
			record.Returns = append(record.Returns, returnRecord{id, a.received, a.retcode, a.success})
		}
		records = append(records, record)
	}
	return records
}

// Inherit fills a Follower that is not yet in use.
func (f *Follower) Inherit(h Handover) {
	f.runs.began = h.At
	for _, r := range h.Runs {
		inherited := &run{Job: report.Job{JID: r.JID, Function: r.Function}, master: r.Master, user: r.User, start: r.Start, heard: r.Heard, awaited: map[string]*task{}}
		f.runs.byJID[r.JID] = inherited
		for id, polled := range r.Polled {
			inherited.awaited[id] = &task{run: inherited, polled: polled}
			f.runs.byMinion[id] = append(f.runs.byMinion[id], inherited.awaited[id])
			f.runs.tasks++
		}
	}
	for _, r := range h.Lapsed {
		f.runs.lapsed[r.JID] = &lapse{r.Master, r.At, r.Minions}
	}
	f.inherited = h.Engines
	for _, r := range h.ByKeys {
		f.table.inherit(r)
	}
}

// inherit goes on from what the last process heard, if the engine still holds all that came after.
func (l *link) inherit(r linkRecord, oldest time.Time) bool {
	if r.Run != l.run {
		return false
	}
	l.lose(r.Missed)
	maps.Copy(l.runners, r.Runners)
	return oldest.Before(r.Polled)
}

// inherit neither counts nor traces again what the last process has.
func (t *Table) inherit(r jobRecord) {
	j := t.find(r.JID, r.Pool, r.Start)
	j.Job = &report.Job{JID: r.JID, Function: r.Function, TargetType: r.TargetType}
	j.master, j.start, j.startedBy, j.publishes, j.heard = r.Master, r.Start, ByPublish, 1, true
	j.glob, j.list, j.traceparent = r.Glob, r.List, r.Traceparent
	j.traces, j.series = newTraces(r.JID, r.Traceparent), t.metrics.publishedSeries(r.Pool, r.Function)
	t.charge(j, len(j.glob)+listBytes(j.list))
	for _, a := range r.Returns {
		request := &report.Request{Master: r.Master, Received: a.Received}
		t.note(j, &report.Return{Request: request, MinionID: a.ID, Success: a.Success, Retcode: a.Retcode}, byKey)
	}
	t.file(j)
}
