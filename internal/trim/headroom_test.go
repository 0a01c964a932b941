package trim

import (
	"context"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func awaitPercent(t *testing.T, when string, want uint64) {
	t.Helper()
	percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	for deadline := time.Now().Add(time.Minute); ; {
		runtime.GC()
		if metrics.Read(percent); percent[0].Value.Uint64() == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: the heap may grow by %d%%, want %d%%", when, percent[0].Value.Uint64(), want)
		}
	}
}

func TestOnlyASmallHeapGetsHeadroom(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	t.Setenv("GOGC", "100")
	keepHeadroom(ctx)
	awaitPercent(t, "with the operator's setting", stockPercent)

	t.Setenv("GOGC", "")
	awaitPercent(t, "while it is small", mostPercent)
	large := make([]byte, 2*headroom)
	awaitPercent(t, "once it is large", stockPercent)
	runtime.KeepAlive(large)
	awaitPercent(t, "once it is small again", mostPercent)
	stop()
	awaitPercent(t, "after the end", stockPercent)
}
