package admin

import (
	"math"
	"net/http"

	"github.com/saltweir/saltweir/internal/observe/readiness"
)

type readinessBody struct {
	readiness.Survey
	Standbys []standbyBody `json:"standbys"`
}

type standbyBody struct {
	readiness.Standby
	NotAcceptedTotal int `json:"not_accepted_total"`
	RejectedTotal    int `json:"rejected_total"`
}

func addReadiness(mux *http.ServeMux, from Sources) {
	// What is known of each standby: [readinessBody]. `limit` cuts its lists of ids.
	mux.HandleFunc("/api/v1/readiness", func(w http.ResponseWriter, r *http.Request) {
		// This route has never refused an unknown parameter.
		q := &query{Values: r.URL.Query()}
		limit := q.count("limit", math.MaxInt, maxLimit)
		if q.refused(w) {
			return
		}
		body := readinessBody{Survey: from.Readiness(), Standbys: []standbyBody{}}
		for _, s := range body.Survey.Standbys {
			row := standbyBody{s, len(s.NotAccepted), len(s.Rejected)}
			row.NotAccepted, row.Rejected = s.NotAccepted[:min(len(s.NotAccepted), limit)], s.Rejected[:min(len(s.Rejected), limit)]
			body.Standbys = append(body.Standbys, row)
		}
		writeJSON(w, body)
	})
}
