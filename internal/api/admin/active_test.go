package admin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/report"
)

func TestABalancerCanFollowTheActiveMaster(t *testing.T) {
	status := report.Status{Pools: []report.PoolStatus{
		{Name: "eu", Ready: true, Masters: []report.MasterStatus{
			{Address: "192.0.2.1:4506", Name: "salt1", State: report.Up, Active: true},
			{Address: "[2001:db8::2]:4506", Name: "both", State: report.Up},
		}},
		{Name: "lane", Ready: true, Masters: []report.MasterStatus{
			{Address: "192.0.2.3:4506", Name: "both", State: report.Down, Reason: "it is gone"},
			{Address: "192.0.2.1:4506", Name: "salt1", State: report.Up, Active: true, Fallback: true},
		}},
	}}
	api := API(Sources{Metrics: http.NotFoundHandler(), Status: func() report.Status { return status }})
	for _, c := range []struct {
		path string
		code int
		body string
	}{
		{"/active/192.0.2.1:4506", 200, "ok"},
		{"/active/192.0.2.1", 200, "ok"},
		{"/active/SALT1?pool=eu", 200, "ok"},
		{"/active/salt1?pool=lane", 503, "only the lane's fallback"},
		{"/active/2001:db8::2", 503, "is not active"},
		{"/active/192.0.2.3", 503, "is down: it is gone"},
		{"/active/salt9", 404, `no master "salt9"`},
		{"/active/both", 400, "is 2 masters"},
		{"/active/salt1?pool=", 400, `no pool ""`},
		{"/readyz", 200, "ok"},
	} {
		for method, want := range map[string]int{"GET": c.code, "HEAD": c.code, "OPTIONS": c.code, "POST": 405} {
			answer := httptest.NewRecorder()
			api.ServeHTTP(answer, httptest.NewRequest(method, c.path, nil))
			if answer.Code != want || method == "GET" && !strings.Contains(answer.Body.String(), c.body) {
				t.Errorf("%s %s: %d %s", method, c.path, answer.Code, answer.Body)
			}
		}
	}
}
