//go:build integration

package bench

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

// collector only counts the spans that it is sent over HTTP. Decoding them, as
// package otlp does, would take the processor from the proxy.
type collector struct {
	url   string
	spans atomic.Int64
}

func startCollector(b *testing.B) *collector {
	c := &collector{}
	var mu sync.Mutex
	var body bytes.Buffer
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body.Reset()
		if _, err := body.ReadFrom(r.Body); err == nil {
			const resourceSpans, scopeSpans, spans = 1, 2, 2
			c.spans.Add(countFields(body.Bytes(), resourceSpans, scopeSpans, spans))
		}
		w.Header().Set("Content-Type", "application/x-protobuf")
	}))
	b.Cleanup(server.Close)
	c.url = server.URL
	return c
}

// countFields counts the fields of a protobuf message at a path of field numbers.
func countFields(message []byte, path ...protowire.Number) (count int64) {
	if len(path) == 0 {
		return 1
	}
	for len(message) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(message)
		if kind != protowire.BytesType {
			break
		}
		value, size := protowire.ConsumeBytes(message[tagSize:])
		if size < 0 {
			break
		}
		if number == path[0] {
			count += countFields(value, path[1:]...)
		}
		message = message[tagSize+size:]
	}
	return count
}
