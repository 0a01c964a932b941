//go:build unix

package telemetry_test

import (
	"net/http"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
)

// BenchmarkReport is the cost of a request with tracing off.
func BenchmarkReport(b *testing.B) {
	r, e := newRig(b), request()
	b.ReportAllocs()
	for b.Loop() {
		r.Report(e)
	}
}

// BenchmarkExportedSpan is the whole process's CPU time for a request whose
// span is exported over HTTP. The collector's reading of it is included.
func BenchmarkExportedSpan(b *testing.B) {
	const batch = 512
	taken := make(chan struct{}, 1)
	collectWith(b, func(http.ResponseWriter, *http.Request) { taken <- struct{}{} })
	b.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
	r, e := newRig(b).run(), request()
	b.ReportAllocs()
	before, n := cpuTime(b), 0
	for b.Loop() {
		r.Report(e)
		if n++; n%batch == 0 {
			<-taken
		}
	}
	r.stop()
	b.ReportMetric(float64(cpuTime(b)-before)/float64(n), "cpu-ns/op")
	if r.SpansDropped() > 0 {
		b.Fatalf("dropped %d spans", r.SpansDropped())
	}
}

// BenchmarkFullQueue is the memory that a queue full of sign-ins holds.
func BenchmarkFullQueue(b *testing.B) {
	collectWith(b, func(http.ResponseWriter, *http.Request) {})
	for b.Loop() {
		before, r := heapSize(), newRig(b)
		for r.SpansDropped() == 0 {
			e := signIn(report.Accepted)
			e.MinionID = strings.Repeat("m", 30)
			e.Fingerprint = report.Fingerprint{Body: strings.Repeat("a", 95), PEM: strings.Repeat("b", 95)}
			r.Report(e)
		}
		b.ReportMetric((heapSize()-before)/1e6, "MB")
		runtime.KeepAlive(r)
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func heapSize() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
