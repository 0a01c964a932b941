package traces_test

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/report"
)

// ended returns a request that has just ended.
func ended(id string, took time.Duration, outcome report.Outcome) *report.Request {
	return &report.Request{
		Pool: "default", Master: "a", MinionID: id, Outcome: outcome,
		Received: time.Now().Add(-took), QueueTime: took / 4, MasterTime: took - took/4,
	}
}

func minions(page traces.Page) (ids []string) {
	for _, trace := range page.Traces {
		ids = append(ids, trace.Minion)
	}
	return ids
}

func TestViewsAndFilters(t *testing.T) {
	s := traces.New()
	elsewhere := ended("db", time.Second, report.BadLoad)
	elsewhere.Master, elsewhere.Pool = "b", "west"
	for _, r := range []*report.Request{
		ended("web1", 3*time.Second, report.OK), elsewhere, ended("web2", 2*time.Second, report.Accepted), ended("new", 0, report.Pending),
	} {
		s.Report(r)
	}
	web := func(id string) bool { return strings.HasPrefix(id, "web") }
	for name, c := range map[string]struct {
		query traces.Query
		want  string
		total int
	}{
		"recent":  {traces.Query{View: traces.Recent, Limit: 9}, "new web2 db web1", 4},
		"slowest": {traces.Query{View: traces.Slowest, Limit: 9}, "web1 web2 db new", 4},
		"failed":  {traces.Query{View: traces.Failed, Limit: 9}, "new db", 2},
		"limit":   {traces.Query{View: traces.Slowest, Limit: 1}, "web1", 4},
		"minion":  {traces.Query{View: traces.Recent, Minion: web, Limit: 9}, "web2 web1", 2},
		"master":  {traces.Query{View: traces.Recent, Master: "b", Limit: 9}, "db", 1},
		"pool":    {traces.Query{View: traces.Failed, Pool: "default", Limit: 9}, "new", 1},
	} {
		if page := s.List(c.query); strings.Join(minions(page), " ") != c.want || page.Total != c.total {
			t.Errorf("%s: %v of %d, want %s of %d", name, minions(page), page.Total, c.want, c.total)
		}
	}
}

func TestFloodIsBoundedAndSparesTheSlowAndTheFailed(t *testing.T) {
	s := traces.New()
	s.Report(ended("slow", time.Minute, report.OK))
	s.Report(ended("failed", time.Millisecond, report.Error))
	for i := range 25_000 {
		s.Report(ended(fmt.Sprint(i), time.Duration(i), report.OK))
	}
	if page := s.List(traces.Query{View: traces.Recent, Limit: 1e6}); page.Total != 10_000 ||
		page.Traces[0].Minion != "24999" || page.Traces[9999].Minion != "15000" {
		t.Errorf("%d recent ones, from %s", page.Total, page.Traces[0].Minion)
	}
	if got := minions(s.List(traces.Query{View: traces.Slowest, Limit: 3})); !slices.Equal(got, []string{"slow", "failed", "24999"}) {
		t.Errorf("slowest: %v", got)
	}
	if got := minions(s.List(traces.Query{View: traces.Failed, Limit: 3})); !slices.Equal(got, []string{"failed"}) {
		t.Errorf("failed: %v", got)
	}
}

func TestSlowestAreOfTheLastHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := traces.New()
		s.Report(ended("old", time.Minute, report.OK))
		<-time.After(61 * time.Minute)
		s.Report(ended("new", time.Second, report.OK))
		if got := minions(s.List(traces.Query{View: traces.Slowest, Limit: 9})); !slices.Equal(got, []string{"new"}) {
			t.Errorf("got %v", got)
		}
	})
}

func TestPeersTextIsEscapedAndNoSecretIsKept(t *testing.T) {
	s := traces.New()
	r := ended("a\x1b[2J", 0, report.Error)
	r.Command, r.Detail, r.Traceparent = "b\n", "c\xff", "SECRET"
	s.Report(r)
	s.Report(&report.Admitted{MinionID: "SECRET", SignIn: []byte("SECRET")})
	page := s.List(traces.Query{View: traces.Recent, Limit: 9})
	if got := page.Traces[0]; page.Total != 1 || got.Minion != `a\x1b[2J` || got.Command != `b\n` || got.Detail != `c\xff` {
		t.Errorf("got %+v", page)
	}
	if text, _ := json.Marshal(page); strings.Contains(string(text), "SECRET") {
		t.Errorf("got %s", text)
	}
}

func TestHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := traces.New()
		var queued atomic.Int64
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() {
			_ = s.Run(ctx, func() report.Status {
				shared := []report.MasterStatus{{Address: "a", Queued: int(queued.Swap(0)), InFlight: 2}}
				return report.Status{Pools: []report.PoolStatus{{Masters: shared, HeldRequests: 1}, {Masters: shared}}}
			})
		}()

		queued.Store(30)
		for i := range 200 {
			s.Report(ended("web", time.Duration(i+1)*time.Millisecond, report.OK))
		}
		s.Report(ended("web", time.Hour, report.Abandoned))
		if points := s.History(10).Points; len(points) != 0 {
			t.Errorf("a second that is not over is shown: %+v", points)
		}

		<-time.After(2100 * time.Millisecond)
		points := s.History(10).Points
		if len(points) != 2 {
			t.Fatalf("got %+v", points)
		}
		if p := points[0]; p.Requests != 201 || p.Failed != 1 || p.Queued != 31 || p.InFlight != 2 || p.Max != 3600 ||
			p.P50 < 0.101 || p.P50 > 0.101*1.25 || p.P99 < 0.199 || p.P99 > 0.199*1.25 {
			t.Errorf("the busy second: %+v", p)
		}
		if want := (traces.Point{Time: points[0].Time.Add(time.Second), Queued: 1, InFlight: 2}); points[1] != want {
			t.Errorf("the idle second: %+v", points[1])
		}

		<-time.After(traces.KeptSeconds * time.Second)
		points = s.History(1e9).Points
		if len(points) != traces.KeptSeconds || slices.ContainsFunc(points, func(p traces.Point) bool { return p.Requests > 0 }) {
			t.Errorf("%d points after a full turn, or an old count among them", len(points))
		}
	})
}

func BenchmarkReport(b *testing.B) {
	s, r := traces.New(), ended("web", time.Millisecond, report.OK)
	b.ReportAllocs()
	for b.Loop() {
		s.Report(r)
	}
}

// BenchmarkFullStore is the memory that a busy saltweir's store holds.
func BenchmarkFullStore(b *testing.B) {
	heapSize := func() float64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		before, s := heapSize(), traces.New()
		for i := range 20_000 {
			s.Report(ended(fmt.Sprint("web", i, ".example.org"), time.Millisecond, report.OK))
		}
		b.ReportMetric((heapSize()-before)/1e6, "MB")
		runtime.KeepAlive(s)
	}
}
