// Package logs writes the log, and says in it what the data path reports.
package logs

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	queueLines = 4096
	// flushPatience is how long the last lines may take to be written.
	flushPatience = time.Second
)

// Output is a log that never makes its callers wait. When a pipe's reader or
// journald stalls, writes to stderr block, and traffic must not block with them.
type Output struct {
	out    io.Writer
	queue  *queue
	logger *slog.Logger
	direct *slog.Logger // bypasses the queue; only for the goroutine that empties it
}

// NewOutput returns a log of text or JSON lines. Run writes them to out.
func NewOutput(out io.Writer, level slog.Leveler, asJSON bool) *Output {
	newLogger := func(w io.Writer) *slog.Logger {
		options := &slog.HandlerOptions{Level: level}
		if asJSON {
			return slog.New(slog.NewJSONHandler(w, options))
		}
		return slog.New(slog.NewTextHandler(w, options))
	}
	q := &queue{lines: make(chan []byte, queueLines)}
	return &Output{out: out, queue: q, logger: newLogger(q), direct: newLogger(out)}
}

// Logger returns the logger that feeds o.
func (o *Output) Logger() *slog.Logger { return o.logger }

// Dropped counts the lines that met a full queue or a failed write.
func (o *Output) Dropped() uint64 { return o.queue.dropped.Load() }

// Run writes lines until ctx ends, and then those that are left. A blocked
// write cannot be interrupted, so its goroutine is left to end when it returns.
func (o *Output) Run(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		o.write(ctx)
	}()
	<-ctx.Done()
	select {
	case <-done:
	case <-time.After(flushPatience):
	}
}

func (o *Output) write(ctx context.Context) {
	var confessed uint64
	for ctx.Err() == nil || len(o.queue.lines) > 0 {
		select {
		case <-ctx.Done():
		case line := <-o.queue.lines:
			if _, err := o.out.Write(line); err != nil {
				o.queue.dropped.Add(1)
			} else if dropped := o.Dropped(); dropped > confessed && len(o.queue.lines) == 0 {
				o.direct.Warn("log lines were dropped because the log's reader did not keep up", "dropped", dropped-confessed)
				confessed = dropped
			}
		}
	}
}

// queue takes one line with each Write, as slog's handlers give them.
type queue struct {
	lines   chan []byte
	dropped atomic.Uint64
}

func (q *queue) Write(line []byte) (int, error) {
	select {
	case q.lines <- bytes.Clone(line):
	default:
		q.dropped.Add(1)
	}
	return len(line), nil
}
