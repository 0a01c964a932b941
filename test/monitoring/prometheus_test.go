//go:build deploy

package monitoring

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

// client uses no HTTP proxy.
var client = &http.Client{Timeout: lab.Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// getData reads the "data" of an answer of Prometheus or Jaeger.
func getData(address string, query url.Values, data any) error {
	response, err := client.Get(address + "?" + query.Encode())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %v: %s %s", address, query, response.Status, body)
	}
	return json.Unmarshal(body, &struct{ Data any }{data})
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// The job's name is not the usual one, on which nothing may depend. Prometheus
// also scrapes itself, and its process must not be taken for a saltweir.
const prometheusSettings = `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}
scrape_configs:
  - {job_name: proxies, static_configs: [{targets: %s}]}
  - {job_name: prometheus, scrape_interval: 5s, static_configs: [{targets: [%q]}]}
`

type prometheus struct {
	addr    string
	started time.Time
}

func startPrometheus(t *testing.T, l *lab.Lab, alertmanager string, targets ...string) *prometheus {
	t.Helper()
	program, err := exec.LookPath("prometheus")
	if err != nil {
		t.Fatalf("%v; run `apt-get install prometheus`", err)
	}
	rules, err := filepath.Abs("../../dashboards/prometheus/saltweir.rules.yml")
	if err != nil {
		t.Fatal(err)
	}
	p := &prometheus{addr: l.Address() + ":9090", started: time.Now()}
	list, _ := json.Marshal(targets) // strings cannot fail
	settings := write(t, filepath.Join(l.Dir, "prometheus.yml"), fmt.Sprintf(prometheusSettings, rules, alertmanager, list, p.addr))
	l.Other("prometheus", program, "--config.file="+settings, "--storage.tsdb.path="+filepath.Join(l.Dir, "prometheus"),
		"--web.listen-address="+p.addr, "--enable-feature=exemplar-storage").AwaitLog("Server is ready")
	return p
}

func (p *prometheus) ask(t *testing.T, route, expr string, data any, sinceStart bool) {
	t.Helper()
	query := url.Values{"query": {expr}}
	if sinceStart {
		query.Set("start", p.started.Format(time.RFC3339Nano))
		query.Set("end", time.Now().Format(time.RFC3339Nano))
		query.Set("step", "1")
	}
	if err := getData("http://"+p.addr+"/api/v1/"+route, query, data); err != nil {
		t.Fatal(err)
	}
}

type sample float64

func (s *sample) UnmarshalJSON(text []byte) error {
	var pair [2]any
	if err := json.Unmarshal(text, &pair); err != nil {
		return err
	}
	value, err := strconv.ParseFloat(fmt.Sprint(pair[1]), 64)
	*s = sample(value)
	return err
}

type series struct {
	Metric map[string]string
	Value  sample   // of an instant query
	Values []sample // of a range query
}

func (p *prometheus) now(t *testing.T, expr string) []series {
	t.Helper()
	var data struct{ Result []series }
	p.ask(t, "query", expr, &data, false)
	return data.Result
}

// sinceStart returns the series of a graph that would show something.
func (p *prometheus) sinceStart(t *testing.T, expr string) (shown []series) {
	t.Helper()
	var data struct{ Result []series }
	p.ask(t, "query_range", expr, &data, true)
	for _, s := range data.Result {
		for _, value := range s.Values {
			if !math.IsNaN(float64(value)) {
				shown = append(shown, s)
				break
			}
		}
	}
	return shown
}

// exemplars returns the trace ids that Grafana would draw on a graph.
func (p *prometheus) exemplars(t *testing.T, expr string) (ids []string) {
	t.Helper()
	var data []struct {
		Exemplars []struct{ Labels map[string]string }
	}
	p.ask(t, "query_exemplars", expr, &data, true)
	for _, s := range data {
		for _, exemplar := range s.Exemplars {
			ids = append(ids, exemplar.Labels["trace_id"])
		}
	}
	return ids
}
