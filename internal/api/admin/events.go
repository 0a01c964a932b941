package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	streamIdle     = 15 * time.Second // before a comment shows both ends that the other is there
	streamPatience = 30 * time.Second // with a reader that takes nothing
)

func addEvents(mux *http.ServeMux, from Sources) {
	// The events numbered above `after`, oldest first: [journal.Page].
	mux.HandleFunc("/api/v1/events", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "after", "limit")
		if after, limit := q.seq("after", q.Get("after"), 0), q.limit(); !q.refused(w) {
			page, _ := from.Events(after, limit)
			writeJSON(w, page)
		}
	})

	// Most of the admin port's connections are left to health checks and scrapes.
	maxStreams := int64(connectionLimit() / 4)
	streams := semaphore.NewWeighted(maxStreams)
	// The journal as server-sent events, from now on, or from `after` or the Last-Event-ID header.
	mux.HandleFunc("/api/v1/events/stream", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "after")
		end, _ := from.Events(math.MaxUint64, 1)
		// A browser reconnects to the same URL, and puts its place in the header.
		after := q.seq("after", cmp.Or(r.Header.Get("Last-Event-ID"), q.Get("after")), end.LastSeq)
		if q.refused(w) {
			return
		}
		if !streams.TryAcquire(1) {
			http.Error(w, fmt.Sprintf("%d streams are open already; poll /api/v1/events instead", maxStreams), http.StatusServiceUnavailable)
			return
		}
		defer streams.Release(1)
		w.Header().Set("Content-Type", "text/event-stream")
		if r.Method != http.MethodHead {
			// A place beyond the end is one in another saltweir's journal.
			stream(w, r, from, min(after, end.LastSeq))
		}
	})
}

func (q *query) seq(name, text string, otherwise uint64) uint64 {
	if text == "" {
		return otherwise
	}
	seq, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		q.fail("%s is %q; give a seq from an earlier answer, or 0", name, text)
	}
	return seq
}

// stream sends events until the reader or the server goes. A failed write shows at the flush.
func stream(w http.ResponseWriter, r *http.Request, from Sources, after uint64) {
	connection := http.NewResponseController(w)
	for idle := false; ; {
		_ = connection.SetWriteDeadline(time.Now().Add(streamPatience))
		if idle {
			fmt.Fprint(w, ":\n\n")
		}
		page, more := from.Events(after, defaultLimit)
		for _, event := range page.Events {
			data, _ := json.Marshal(event) // strings, numbers and a time always encode
			fmt.Fprintf(w, "id: %d\ndata: %s\n\n", event.Seq, data)
			after = event.Seq
		}
		if connection.Flush() != nil {
			return
		}
		if idle = false; page.More {
			continue
		}
		select {
		case <-r.Context().Done():
			return
		case <-more:
		case <-time.After(streamIdle):
			idle = true
		}
	}
}
