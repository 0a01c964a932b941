package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

// board is a dashboard. Its name is that of its file, and is in its uid.
type board struct {
	name, title, description string
	variables                []cog.Builder[dashboard.VariableModel] // besides those that all have
	lines                    []line
}

// line is panels side by side, which share the dashboard's width.
type line struct {
	heading string // if set, a row that can be collapsed begins here
	height  uint32
	panels  []panel
}

const (
	gridWidth   = 24
	statHeight  = 4
	graphHeight = 8
)

func stats(panels ...panel) line  { return line{height: statHeight, panels: panels} }
func graphs(panels ...panel) line { return line{height: graphHeight, panels: panels} }

func (l line) under(heading string) line {
	l.heading = heading
	return l
}

func source() common.DataSourceRef {
	return common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}
}

//nolint:staticcheck // The SDK prefers schema v2, which only the newest Grafanas load.
func (b board) build() (dashboard.Dashboard, error) {
	d := dashboard.NewDashboardBuilder("saltweir / "+b.title).
		Uid("saltweir-"+b.name).
		Description(b.description).
		Tags([]string{"saltweir"}).
		Time("now-3h", "now").
		Refresh("30s").
		Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(dashboard.NewDashboardLinkBuilder("saltweir").
			Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{"saltweir"}).IncludeVars(true).KeepTime(true)).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus")).
		WithVariable(variable("instance", "Instance", "saltweir_build_info").
			Description("The saltweirs of one fleet.")).
		WithVariable(variable("pool", "Pool", expand("saltweir_pool_ready{INSTANCE}")).
			Description("Findings, the roster and the process belong to no pool, and ignore this.")).
		Annotation(moves("Failovers", "false", "red", "Pool {{pool}} lost a master")).
		Annotation(moves("Planned moves", "true", "blue", "Pool {{pool}} moved its minions as planned"))

	for _, v := range b.variables {
		d.WithVariable(v)
	}

	var id uint32
	for _, l := range b.lines {
		if l.heading != "" {
			id++
			d.WithRow(dashboard.NewRowBuilder(l.heading).Id(id))
		}
		for _, p := range l.panels {
			id++
			d.WithPanel(p(place{id: id, width: gridWidth / uint32(len(l.panels)), height: l.height}))
		}
	}
	built, err := d.Build()
	// The SDK's default, which its builders cannot unset, hides these in a menu.
	for i := range built.Links {
		built.Links[i].Placement = nil
	}
	for i := range built.Annotations.List {
		built.Annotations.List[i].Placement = nil
	}
	return built, err
}

func variable(label, title, series string) *dashboard.QueryVariableBuilder {
	query := "label_values(" + series + ", " + label + ")"
	return dashboard.NewQueryVariableBuilder(label).
		Label(title).
		Datasource(source()).
		Query(dashboard.StringOrMap{String: &query}).
		Definition(query).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).
		Sort(dashboard.VariableSortAlphabeticalAsc).
		Multi(true).
		IncludeAll(true).
		AllValue(".*").
		Current(dashboard.VariableOption{
			Text:  dashboard.StringOrArrayOfString{String: new("All")},
			Value: dashboard.StringOrArrayOfString{String: new("$__all")},
		})
}

func moves(name, planned, colour, title string) *dashboard.AnnotationQueryBuilder {
	return dashboard.NewAnnotationQueryBuilder().
		Name(name).
		Datasource(source()).
		Enable(true).
		IconColor(colour).
		Expr(expand(`max by (pool) (increase(saltweir_failovers_total{POOL, planned="` + planned + `"}[RATE])) > 0`)).
		Step("15s").
		TitleFormat(title).
		TagKeys("pool")
}
