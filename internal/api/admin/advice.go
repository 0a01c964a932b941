package admin

import (
	"net/http"
	"strconv"
	"time"

	"github.com/saltweir/saltweir/internal/observe/advise"
	"github.com/saltweir/saltweir/internal/settings"
)

const maxWorkers = 10_000

func addAdvice(mux *http.ServeMux, from Sources) {
	if from.Advice == nil {
		return
	}
	// What `saltweir advise` shows: [advise.Report].
	mux.HandleFunc("/api/v1/advice", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "workers", "window")
		if question := (advise.Question{Workers: q.workers(), Window: q.window()}); !q.refused(w) {
			writeJSON(w, from.Advice(question))
		}
	})
}

func (q *query) workers() int {
	n, err := strconv.Atoi(q.Get("workers"))
	if q.Has("workers") && (err != nil || n < 1 || n > maxWorkers) {
		q.fail("workers is %q; give a number from 1 to %d", q.Get("workers"), maxWorkers)
	}
	return n
}

func (q *query) window() time.Duration {
	d, err := settings.ParseDuration(q.Get("window"))
	if q.Has("window") && (err != nil || d < time.Second || d > time.Hour) {
		q.fail("window is %q; give a duration from 1s to 1h", q.Get("window"))
	}
	return d
}
