// Package grafana reads the shipped dashboards for tests, and fills in their
// variables as Grafana would.
package grafana

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Dashboard holds what tests look at of a dashboard's JSON.
type Dashboard struct {
	Name        string `json:"-"` // of its file, less .json
	UID         string
	Panels      []Panel
	Templating  struct{ List []Variable }
	Annotations struct{ List []Annotation }
}

// Source is a reference to a data source.
type Source struct{ Type, UID string }

// Variable is one of a dashboard's variables.
type Variable struct{ Name, Type, Query string }

// Annotation marks the times at which its query has a result.
type Annotation struct{ Name, Expr string }

// Panel is a panel, or the heading of a row.
type Panel struct {
	ID                       int
	Type, Title, Description string
	Datasource               Source
	GridPos                  struct{ X, Y, W, H int }
	FieldConfig              struct{ Defaults struct{ Unit string } }
	Targets                  []Target
}

// Target is a query of Prometheus or, if it has a Service, a search of Jaeger.
type Target struct {
	RefID, Expr, LegendFormat string
	Datasource                Source
	Instant, Exemplar         bool
	Service, Operation, Tags  string
}

// Dashboards are those of one folder.
type Dashboards []Dashboard

// Load reads the dashboards in a folder.
func Load(t testing.TB, folder string) Dashboards {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(folder, "*.json"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no dashboards in %s (%v); run `make dashboards`", folder, err)
	}
	var all Dashboards
	for _, file := range files {
		d := Dashboard{Name: strings.TrimSuffix(filepath.Base(file), ".json")}
		text, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(text, &d)
		}
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		all = append(all, d)
	}
	return all
}

// Query is one PromQL query of a panel or an annotation.
type Query struct {
	Target
	Name string // "dashboard/title", and "/B" and so on after a panel's first
}

// Queries returns every PromQL query of the panels and annotations.
func (all Dashboards) Queries() []Query {
	var queries []Query
	for _, d := range all {
		for _, a := range d.Annotations.List {
			queries = append(queries, Query{Target{Expr: a.Expr}, d.Name + "/annotation " + a.Name})
		}
		for _, p := range d.Panels {
			for _, target := range p.Targets {
				name := d.Name + "/" + p.Title
				if target.RefID != "A" {
					name += "/" + target.RefID
				}
				if target.Datasource.Type == "prometheus" {
					queries = append(queries, Query{target, name})
				}
			}
		}
	}
	return queries
}

// Expr returns the query with that Name.
func (all Dashboards) Expr(t testing.TB, name string) string {
	t.Helper()
	for _, q := range all.Queries() {
		if q.Name == name {
			return q.Expr
		}
	}
	t.Fatalf("no panel is called %q", name)
	return ""
}

// View is what a user has chosen: regular expressions for the instance and the
// pool, and durations for the time range and for one point of a graph.
type View struct{ Instance, Pool, Range, Interval string }

// Fill replaces Grafana's variables in a query.
func (v View) Fill(expr string) string {
	return strings.NewReplacer(
		"$instance", v.Instance, "$pool", v.Pool, "$__range", v.Range, "$__rate_interval", v.Interval, "$__interval", v.Interval,
	).Replace(expr)
}
