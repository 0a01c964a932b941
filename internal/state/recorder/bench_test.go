package recorder

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

const fleetSize = 100_000

// openFleet returns a recorder with a fleet present, and the journal full of its arrival.
func openFleet(b *testing.B, opts Options) *Recorder {
	r := open(b, opts)
	for i := range fleetSize {
		id := fmt.Sprintf("web%d.example.org", i)
		signIn(r, id)
		subscribe(r, id, uint64(i), true)
	}
	for r.Roster.Counts().Present < fleetSize {
		for _, change := range r.Roster.Advance(time.Now(), time.Second) {
			r.Journal.Add(presenceEntry(change))
		}
		r.commit(r.Roster.Save)
		r.writer.idle(time.Minute)
	}
	return r
}

func underASecond(b *testing.B) {
	if each := b.Elapsed() / time.Duration(b.N); each >= time.Second {
		b.Errorf("%s, and the goal is under a second", each)
	}
}

func BenchmarkStartWith100000Minions(b *testing.B) {
	opts := options(b.TempDir())
	_ = openFleet(b, opts).Close()
	for b.Loop() {
		r := open(b, opts)
		b.StopTimer()
		if r.Roster.Counts().Present != fleetSize || r.Close() != nil {
			b.Fatal("the fleet was not read")
		}
		b.StartTimer()
	}
	underASecond(b)
}

func BenchmarkPageOf100000Minions(b *testing.B) {
	r := openFleet(b, options(b.TempDir()))
	defer r.Close()
	for b.Loop() {
		page := r.Roster.List(roster.Query{ID: roster.Glob("web*.org"), State: roster.Present, After: "web5", Limit: 1000})
		if _, err := json.Marshal(page); err != nil || len(page.Minions) != 1000 {
			b.Fatal("no full page")
		}
	}
	underASecond(b)
}

// What the data path pays for each request.
func BenchmarkReportOfARequest(b *testing.B) {
	r := openFleet(b, options(b.TempDir()))
	defer r.Close()
	request := &report.Request{
		Pool: "default", Master: "192.0.2.11:4506", Peer: netip.MustParseAddrPort("192.0.2.7:1"), MinionID: "web7.example.org",
		Version: 3, Kind: report.KindEncrypted, Outcome: report.OK, Verified: true, Received: time.Now(),
	}
	r.Report(&report.Health{Pool: "default", Master: request.Master, State: report.Up})
	signIn(r, request.MinionID)
	for b.Loop() {
		r.Report(request)
	}
}
