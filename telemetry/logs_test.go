package telemetry_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/telemetry"
)

func TestOneLineForEachChangeOfStateAndNoneForTraffic(t *testing.T) {
	planned := move()
	planned.Planned = true
	r := newRig(t).play(
		request(), signIn(report.Accepted), publish(report.Delivered), &report.Connection{Open: true}, &report.Subscription{Open: true},
		&report.Health{State: report.Up}, &report.Health{State: report.Down}, move(), planned,
		&report.Serving{Master: master}, &report.Serving{}, &report.Rekey{},
		&report.WrongPublishPort{Problem: "it says 4605"}, &report.WrongPublishPort{},
		lookup(true, ""), lookup(false, ""), lookup(false, "timed out"), lookup(false, "refused"), lookup(false, ""), lookup(false, ""),
		&report.Lookup{Name: "new.example.org", Error: "no such name"},
	)
	var got []string
	for _, line := range r.lines("") {
		got = append(got, fmt.Sprint(line["level"], " ", line["msg"]))
	}
	want := []string{
		"INFO master is up", "WARN master is down", "WARN failover", "INFO planned change of master",
		"INFO pool is serving", "ERROR pool has no live master; requests are held until one is back",
		"INFO master's minions must auth again",
		"ERROR master advertises the wrong publish port", "INFO master advertises the pool's publish port again",
		"INFO master's name has new addresses", "WARN master's name does not resolve; keeping its last addresses",
		"INFO master's name resolves again", "WARN master's name does not resolve; it will be tried again",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestTextFormat(t *testing.T) {
	r := newRig(t, func(o *telemetry.Options) { o.LogJSON = false }).play(move())
	want := ` level=WARN msg=failover pool=default from=192.0.2.12:4506 to=192.0.2.13:4506 reason="silent for 2s"` + "\n"
	if got := r.log.String(); !strings.HasSuffix(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestNoisyPeerHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).run()
		step := func(events ...report.Event) (lines []string) {
			before := len(r.lines(""))
			for _, e := range events {
				r.Report(e)
			}
			<-time.After(61 * time.Second)
			for _, line := range r.lines("")[before:] {
				lines = append(lines, fmt.Sprintf("%v %v %v %v", line["msg"], line["peer"], line["cause"], line["suppressed"]))
			}
			return lines
		}
		noisy := refusal("198.51.100.7", report.CauseFrames)
		got := slices.Concat(
			step(append(repeat(5000, noisy), refusal("198.51.100.8", report.CauseFrames), refusal("198.51.100.7", report.CauseTLS))...),
			step(noisy), step(), step(noisy))
		want := []string{
			"refused 198.51.100.7:40001 frames <nil>", "refused 198.51.100.8:40001 frames <nil>", "refused 198.51.100.7:40001 tls <nil>",
			"refused again 198.51.100.7 frames 4999", "refused again 198.51.100.7 frames 1",
			"refused 198.51.100.7:40001 frames <nil>",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}

func TestFloodOfPeersIsBoundedAndAccountedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events []report.Event
		for i := range 10_000 {
			events = append(events, repeat(2, refusal(fmt.Sprintf("2001:db8::%x", i), report.CauseMalformed))...)
		}
		r := newRig(t).play(append(events, refusal("198.51.100.7", report.CauseCommand))...)
		lines, accounted := r.lines("refused"), 0.0
		for _, line := range lines {
			suppressed, _ := line["suppressed"].(float64)
			accounted += max(suppressed, 1)
		}
		if len(lines) > 250 || accounted != 20_001 || !strings.Contains(r.log.String(), "198.51.100.7") {
			t.Errorf("%d lines account for %v refusals", len(lines), accounted)
		}
	})
}

func TestUnheardPublishesWarnOnce(t *testing.T) {
	r := newRig(t).play(repeat(50, publish(report.NoMinions))...)
	lines := r.lines("")
	if len(lines) != 2 || lines[0]["level"] != "WARN" || lines[0]["master"] != master || lines[1]["suppressed"] != 49.0 {
		t.Errorf("log: %s", r.log.String())
	}
}

// gate is a log whose reader stalls until open is closed.
type gate struct {
	open chan struct{}
	out  io.Writer
}

func (g *gate) Write(p []byte) (int, error) {
	<-g.open
	return g.out.Write(p)
}

func stalledRig(t *testing.T) (*rig, *gate) {
	g := &gate{open: make(chan struct{})}
	return newRig(t, func(o *telemetry.Options) { g.out, o.LogOutput = o.LogOutput, g }).run(), g
}

func TestStalledLogDropsAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, g := stalledRig(t)
		for range 10_000 {
			r.Report(move())
		}
		close(g.open)
		r.stop()
		dropped := float64(10_000 - len(r.lines("failover")))
		if notes := r.lines("log lines were dropped"); len(notes) != 1 || notes[0]["dropped"] != dropped {
			t.Errorf("%v lines were dropped, and the log says %v", dropped, notes)
		}
		r.wantMetrics(map[string]float64{"saltweir_log_lines_dropped_total": dropped})
	})
}

func TestStalledLogDoesNotHoldUpShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, g := stalledRig(t)
		defer close(g.open)
		r.Report(move())
		began := time.Now()
		r.stop()
		if took := time.Since(began); took != time.Second {
			t.Errorf("took %v on the fake clock", took)
		}
	})
}
