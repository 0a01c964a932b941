package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/telemetry"
)

// With a proxy, give it Report as its Options.Report, and give New its Status.
func Example() {
	t, err := telemetry.New(telemetry.Options{Version: "1.0.0"})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = t.Run(ctx) })
	defer running.Wait()
	defer stop()

	t.Report(&report.Move{Time: time.Now(), Pool: "default", From: "192.0.2.11:4506", To: "192.0.2.12:4506"})

	scrape := httptest.NewRecorder()
	t.Metrics().ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, `saltweir_failovers_total{planned="false"`) {
			fmt.Print(line)
		}
	}
	// Output: saltweir_failovers_total{planned="false",pool="default"} 1
}
