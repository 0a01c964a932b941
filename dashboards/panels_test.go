package dashboards

import (
	"image"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/test/monitoring/grafana"
)

func TestPanelsFillTheGridWithoutOverlap(t *testing.T) {
	for _, d := range grafana.Load(t, "grafana") {
		var placed []image.Rectangle
		var whole image.Rectangle
		var area int
		for _, p := range d.Panels {
			at := image.Rect(p.GridPos.X, p.GridPos.Y, p.GridPos.X+p.GridPos.W, p.GridPos.Y+p.GridPos.H)
			if at.Empty() || slices.ContainsFunc(placed, at.Overlaps) {
				t.Errorf("%s: %q at %v is empty, or overlaps another", d.Name, p.Title, at)
			}
			placed, whole, area = append(placed, at), whole.Union(at), area+at.Dx()*at.Dy()
		}
		if whole.Min != (image.Point{}) || whole.Dx() != 24 || area != whole.Dx()*whole.Dy() {
			t.Errorf("%s: panels cover %d cells of %v, want all of a grid that is 24 wide", d.Name, area, whole)
		}
	}
}

func TestEveryPanelIsComplete(t *testing.T) {
	units := []string{"none", "short", "locale", "s", "dtdurations", "percentunit", "bytes", "binBps", "reqps", "ops", "eps"}
	for _, d := range grafana.Load(t, "grafana") {
		ids := map[int]bool{0: true}
		for _, p := range d.Panels {
			if ids[p.ID] || p.Title == "" {
				t.Errorf("%s: panel %d, %q, lacks a title or an id of its own", d.Name, p.ID, p.Title)
			}
			ids[p.ID] = true
			if p.Type == "row" {
				continue
			}
			name, unit := d.Name+"/"+p.Title, p.FieldConfig.Defaults.Unit
			if !strings.HasSuffix(p.Description, ".") || !slices.Contains(units, unit) || len(p.Targets) == 0 {
				t.Errorf("%s has the description %q, the unit %q and %d queries", name, p.Description, unit, len(p.Targets))
			}
			for _, target := range p.Targets {
				if target.Datasource != p.Datasource || !strings.HasPrefix(p.Datasource.UID, "${") {
					t.Errorf("%s asks %v and %v, want one variable", name, p.Datasource, target.Datasource)
				}
				if strings.HasPrefix(target.Expr, "histogram_quantile") && unit != "s" {
					t.Errorf("%s shows seconds as %s", name, unit)
				}
				if now := p.Type == "stat" || p.Type == "table"; target.Expr != "" && target.Instant != now {
					t.Errorf("%s is a %s, and instant is %v", name, p.Type, target.Instant)
				}
			}
		}
	}
}

func TestVariablesAreDefinedAndObeyed(t *testing.T) {
	boards, known := grafana.Load(t, "grafana"), metrics(t)
	for _, d := range boards {
		defined := []string{"__range", "__interval", "__rate_interval", "__all"}
		for _, v := range d.Templating.List {
			defined = append(defined, v.Name)
		}
		used := []string{"datasource", "instance", "pool"}
		for _, found := range regexp.MustCompile(`\$\{?(\w+)`).FindAllStringSubmatch(read(t, "grafana/"+d.Name+".json"), -1) {
			used = append(used, found[1])
		}
		for _, name := range used {
			if !slices.Contains(defined, name) {
				t.Errorf("%s has no variable %s", d.Name, name)
			}
		}
		if !slices.ContainsFunc(d.Annotations.List, func(a grafana.Annotation) bool { return a.Name == "Failovers" }) {
			t.Errorf("%s does not mark failovers", d.Name)
		}
	}
	for _, q := range boards.Queries() {
		for _, found := range regexp.MustCompile(`(saltweir_\w+)(\{[^}]*\})?`).FindAllStringSubmatch(q.Expr, -1) {
			name, matchers := found[1], found[2]
			if !strings.Contains(matchers, `instance=~"$instance"`) ||
				slices.Contains(known[name], "pool") && !strings.Contains(matchers, `pool=~"$pool"`) {
				t.Errorf("%s reads %s%s, whatever the user has chosen", q.Name, name, matchers)
			}
		}
	}
}

func TestProvisioningLeadsFromExemplarsToTraces(t *testing.T) {
	var file struct {
		Datasources []struct {
			UID, Type string
			JSONData  struct {
				Links []struct {
					Name string
					UID  string `yaml:"datasourceUid"`
				} `yaml:"exemplarTraceIdDestinations"`
			} `yaml:"jsonData"`
		}
	}
	readYAML(t, "provisioning/datasources.yaml", &file)
	if len(file.Datasources) != 2 {
		t.Fatalf("the data sources are %+v, want two", file.Datasources)
	}
	metrics, traces := file.Datasources[0], file.Datasources[1]
	if links := metrics.JSONData.Links; len(links) != 1 || links[0].Name != "trace_id" || links[0].UID != traces.UID || traces.Type != "jaeger" {
		t.Errorf("%+v does not link trace_id to %+v", metrics, traces)
	}
}

func TestNoEmptyPanelReadsAsGoodNews(t *testing.T) {
	for _, d := range grafana.Load(t, "grafana") {
		for _, found := range regexp.MustCompile(`"noValue": "([^"]*)"`).FindAllStringSubmatch(read(t, "grafana/"+d.Name+".json"), -1) {
			if !strings.HasPrefix(found[1], "No data") {
				t.Errorf("while saltweir is down, a panel of %s says %q", d.Name, found[1])
			}
		}
	}
}
