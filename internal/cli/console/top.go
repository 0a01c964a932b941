package console

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/traces"
)

const (
	chartSeconds = 60
	topFindings  = 3
	topEvents    = 30
)

// Frame is what `top` shows at one moment. Its JSON form is a promise.
type Frame struct {
	Time time.Time `json:"time"`
	Overview
	Traffic []traces.Point  `json:"traffic"`
	Events  []journal.Entry `json:"events"`
}

func (c *Client) frame(ctx context.Context, only Place) (f Frame, err error) {
	if f.Overview, err = c.Overview(ctx); err != nil {
		return f, err
	}
	history, err := get[traces.History](ctx, c, "history", url.Values{"seconds": {fmt.Sprint(chartSeconds)}})
	if err != nil {
		return f, err
	}
	// A fleet that arrives would push everything else off the screen.
	notable := slices.DeleteFunc(EventTypes(), func(t string) bool { return t == string(journal.MinionNew) })
	events, err := c.latestEvents(ctx, EventQuery{Types: notable, Only: only, Limit: topEvents})
	f.Time, f.Traffic, f.Events = time.Now().UTC(), history.Points, events.Events
	f.Overview = f.Only(only)
	return f, err
}

// TopOptions say how `top` runs.
type TopOptions struct {
	Interval time.Duration
	Count    int // of frames; 0 is no end
	JSON     bool
	Only     Place
}

// Top shows frames until ctx ends. On a terminal each replaces the last, and
// losing touch with saltweir is shown; elsewhere that is an error.
func (c *Client) Top(ctx context.Context, out io.Writer, opts TopOptions) error {
	f, err := c.frame(ctx, opts.Only)
	if err != nil {
		return err
	}
	p := NewPrinter(out)
	show := func(f Frame, lost error) error {
		if lost != nil {
			return lost
		} else if opts.JSON {
			return p.JSONLine(f)
		}
		p.frame(f, nil)
		p.blank()
		return nil
	}
	var resized <-chan struct{}
	if p.columns > 0 && !opts.JSON && opts.Count == 0 {
		var quit context.CancelFunc
		ctx, quit = context.WithCancel(ctx)
		defer quit()
		s := takeScreen(out, quit)
		defer s.release()
		resized, p.keys = s.resized, "; q quits"
		show = func(f Frame, lost error) error {
			return s.draw(*p, func(p *Printer) { p.frame(f, lost) })
		}
	}
	var lost error
	for n := 1; ; n++ {
		if err := show(f, lost); err != nil || n == opts.Count {
			return err
		}
		select {
		case <-ctx.Done():
		case <-resized:
		case <-time.After(opts.Interval):
		}
		// A frozen saltweir must not leave a calm picture up for long.
		asking, cancel := context.WithTimeout(ctx, 3*time.Second)
		next, err := c.frame(asking, opts.Only)
		cancel()
		if ctx.Err() != nil {
			return nil
		}
		if lost = err; err == nil {
			f = next
		}
	}
}

func (p *Printer) frame(f Frame, lost error) {
	p.table([]cell{text("saltweir %s at %s%s", f.Version, clock(f.Time), p.keys).in(faint)})
	if lost != nil {
		p.table([]cell{word("LOST TOUCH").in(bad), text("%v. What follows is %s old.", lost, p.age(f.Time)).in(bad)})
		p.colour = false // nothing stale is to look green
	} else {
		p.verdict(f.Overview)
	}
	if len(f.Findings) > 0 {
		p.blank()
		p.findings(f.Findings[:min(len(f.Findings), topFindings)], false)
		if more := len(f.Findings) - topFindings; more > 0 {
			p.Say("and %d more in `saltweir status`", more)
		}
	}
	p.pools(f.Overview)
	p.blank()
	p.traffic(f.Traffic)
	p.blank()
	for _, e := range slices.Backward(f.Events) {
		p.Event(e)
	}
}

func (p *Printer) traffic(points []traces.Point) {
	if len(points) == 0 {
		return
	}
	if p.columns > 0 {
		const labels = 36
		points = points[max(len(points)-max(p.columns-labels, 10), 0):]
	}
	count := func(n float64) string { return fmt.Sprintf("%.0f", n) }
	rows := [][]cell{heading("", ">NOW", ">PEAK", fmt.Sprintf("LAST %ds", len(points)))}
	for _, series := range []struct {
		name   string
		read   func(traces.Point) float64
		format func(float64) string
	}{
		{"requests/s", func(p traces.Point) float64 { return float64(p.Requests) }, count},
		{"failed/s", func(p traces.Point) float64 { return float64(p.Failed) }, count},
		{"latency p99", func(p traces.Point) float64 { return p.P99 }, duration},
		{"queued", func(p traces.Point) float64 { return float64(p.Queued) }, count},
	} {
		values := make([]float64, len(points))
		for i, point := range points {
			values[i] = series.read(point)
		}
		rows = append(rows, []cell{
			word(series.name), {text: fmt.Sprintf("%7s", series.format(values[len(values)-1])), right: true},
			{text: fmt.Sprintf("%7s", series.format(slices.Max(values))), right: true}, word(chart(values)),
		})
	}
	p.table(rows...)
}

// chart keeps its lowest bar for zero, so that a single request shows.
func chart(values []float64) string {
	bars, peak := []rune("▂▃▄▅▆▇█"), slices.Max(values)
	var b strings.Builder
	for _, v := range values {
		if v <= 0 {
			b.WriteRune('▁')
		} else {
			b.WriteRune(bars[int(v/peak*float64(len(bars)-1))])
		}
	}
	return b.String()
}
