package lab

import (
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// Event is one event of a master's bus.
type Event struct {
	Tag  string          `json:"tag"`
	Data json.RawMessage `json:"data"`
	Time time.Time       `json:"-"` // when the lab got it
}

// answer is the driver's reply to a job or a runner.
type answer struct {
	JID    string          `json:"jid"`
	Return json.RawMessage `json:"return"`
	Error  string          `json:"error"`
}

// bus is the lab's end of python/driver.py.
type bus struct {
	driver *Process
	jobs   io.Writer

	mu       sync.Mutex // guards the fields below, which the readers of the driver's pipes fill
	answers  []answer
	events   []Event
	watching bool

	readers sync.WaitGroup
}

func (b *bus) launch(config string) {
	l := b.driver.lab
	l.t.Helper()
	b.close()
	b.answers, b.watching = nil, false

	cmd := b.driver.saltCommand("driver", config)
	var err error
	b.jobs, err = cmd.StdinPipe()
	l.check(err)
	answers := collect(b, func(a answer) { b.answers = append(b.answers, a) })
	defer answers.Close()
	events := collect(b, func(e Event) {
		if b.watching {
			e.Time = time.Now()
			b.events = append(b.events, e)
		}
		b.watching = true
	})
	defer events.Close()
	cmd.ExtraFiles = []*os.File{answers, events}
	b.driver.spawn(cmd)
}

// collect returns a pipe. Each JSON value written to it goes to keep, under b.mu.
func collect[T any](b *bus, keep func(T)) *os.File {
	r, w, err := os.Pipe()
	b.driver.lab.check(err)
	b.readers.Go(func() {
		defer r.Close()
		for decoder := json.NewDecoder(r); ; {
			var value T
			if decoder.Decode(&value) != nil {
				return
			}
			b.mu.Lock()
			keep(value)
			b.mu.Unlock()
		}
	})
	return w
}

func (b *bus) connect() {
	l := b.driver.lab
	l.t.Helper()
	b.ask("a worker's first answer", struct{}{})
	l.Eventually(b.driver.name+" to hear the event bus", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.watching
	})
}

func (b *bus) ask(what string, question any) (a answer) {
	l := b.driver.lab
	l.t.Helper()
	if !b.driver.Running() {
		l.t.Fatalf("waiting for %s: the master is not running", what)
	}
	l.check(json.NewEncoder(b.jobs).Encode(question))
	l.Eventually(what, func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.answers) == 0 {
			return false
		}
		a, b.answers = b.answers[0], b.answers[1:]
		return true
	})
	return a
}

func (b *bus) close() {
	b.driver.lab.t.Helper()
	b.driver.Kill()
	b.readers.Wait()
}

// Events returns the events so far whose tag starts with prefix, oldest first,
// over all the master's starts.
func (m *Master) Events(prefix string) []Event {
	m.bus.mu.Lock()
	defer m.bus.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.bus.events), func(e Event) bool { return !strings.HasPrefix(e.Tag, prefix) })
}

// AwaitEvent waits until Events finds an event, and returns the first.
func (m *Master) AwaitEvent(prefix string) Event {
	m.lab.t.Helper()
	m.lab.Eventually("an event "+prefix+" on "+m.name, func() bool { return len(m.Events(prefix)) > 0 })
	return m.Events(prefix)[0]
}
