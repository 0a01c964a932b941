package lab

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/saltweir/saltweir/report"
)

// adminClient uses no HTTP proxy, and leaves no connection to show in
// saltweir's count of goroutines.
var adminClient = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

func (p *Proxy) get(path string) (int, string, error) {
	response, err := adminClient.Get("http://" + p.Admin + path)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}

// Get asks the admin port for a path, such as "/readyz".
func (p *Proxy) Get(path string) (code int, body string) {
	p.lab.t.Helper()
	code, body, err := p.get(path)
	p.lab.check(err)
	return code, body
}

func (p *Proxy) getOK(path string) string {
	p.lab.t.Helper()
	code, body := p.Get(path)
	if code != http.StatusOK {
		p.lab.t.Fatalf("%s answered %s with %d: %s", p.name, path, code, body)
	}
	return body
}

// GetJSON reads a route of the admin port into v.
func (p *Proxy) GetJSON(path string, v any) {
	p.lab.t.Helper()
	p.lab.check(json.Unmarshal([]byte(p.getOK(path)), v))
}

// Status returns /api/v1/status.
func (p *Proxy) Status() (status report.Status) {
	p.lab.t.Helper()
	p.GetJSON("/api/v1/status", &status)
	return status
}

// StatusOf returns a master's status in the first pool that lists it, or the
// zero value if none does.
func (p *Proxy) StatusOf(m *Master) report.MasterStatus {
	p.lab.t.Helper()
	for _, pool := range p.Status().Pools {
		for _, master := range pool.Masters {
			if master.Address == m.Address() {
				return master
			}
		}
	}
	return report.MasterStatus{}
}

// AwaitState waits until saltweir has that verdict on each of the masters.
func (p *Proxy) AwaitState(state report.State, masters ...*Master) {
	p.lab.t.Helper()
	for _, m := range masters {
		p.lab.Eventually(fmt.Sprintf("%s to find %s %s", p.name, m.name, state), func() bool { return p.StatusOf(m).State == state })
	}
}

// AwaitActive waits until a master is live and gets new requests.
func (p *Proxy) AwaitActive(m *Master) {
	p.lab.t.Helper()
	p.lab.Eventually(p.name+" to use "+m.name, func() bool {
		status := p.StatusOf(m)
		return status.Active && status.State.Live()
	})
}

// Metric returns the sum of a metric's samples that have all of labels, each
// written as in /metrics: `result="accepted"`. It is 0 if there is none.
func (p *Proxy) Metric(name string, labels ...string) float64 {
	p.lab.t.Helper()
	var sum float64
	for _, line := range lines(p.getOK("/metrics")) {
		space := max(0, strings.LastIndex(line, " "))
		series, value := line[:space], line[space+1:]
		if metric, _, _ := strings.Cut(series, "{"); metric != name {
			continue
		}
		if slices.ContainsFunc(labels, func(label string) bool {
			return !strings.Contains(series, "{"+label) && !strings.Contains(series, ","+label)
		}) {
			continue
		}
		number, err := strconv.ParseFloat(value, 64)
		p.lab.check(err)
		sum += number
	}
	return sum
}
