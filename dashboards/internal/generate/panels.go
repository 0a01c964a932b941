package main

import (
	"strconv"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/statetimeline"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

type panel func(place) cog.Builder[dashboard.Panel]

type place struct{ id, width, height uint32 }

// anyPanel is what the SDK's builders have in common.
type anyPanel[B any] interface {
	Id(uint32) B
	Span(uint32) B
	Height(uint32) B
	Title(string) B
	Description(string) B
	Unit(string) B
	Datasource(common.DataSourceRef) B
}

func begin[B anyPanel[B]](b B, at place, title, description, unit string) B {
	return b.Id(at.id).Span(at.width).Height(at.height).Title(title).Description(description).Unit(unit).Datasource(source())
}

// state gives a value a word and a colour.
type state struct {
	value        int
	word, colour string
}

func mappings(states []state) []dashboard.ValueMapping {
	options := map[string]dashboard.ValueMappingResult{}
	for i, s := range states {
		options[strconv.Itoa(s.value)] = dashboard.ValueMappingResult{Text: &s.word, Color: &s.colour, Index: new(int32(i))}
	}
	return []dashboard.ValueMapping{{ValueMap: &dashboard.ValueMap{Type: dashboard.MappingTypeValueToText, Options: options}}}
}

// colours is a base colour, and those that take over at higher values.
type colours []dashboard.Threshold

func always(colour string) colours { return colours{{Color: colour}} }

func (c colours) from(value float64, colour string) colours {
	return append(c, dashboard.Threshold{Value: &value, Color: colour})
}

func (c colours) thresholds() *dashboard.ThresholdsConfigBuilder {
	return dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(c)
}

func plain() colours                { return always("text") }
func unlessZero(bad string) colours { return always("green").from(1, bad) }

func colourMode(mode dashboard.FieldColorModeId) *dashboard.FieldColorBuilder {
	return dashboard.NewFieldColorBuilder().Mode(mode)
}

// An empty panel must not read as good news: every one is empty while saltweir is down.
const (
	noData     = "No data: "
	noSaltweir = "no saltweir answers"
)

// An instant query, so that a stat never shows the last value of a saltweir that is gone.
func newStat(at place, title, description, unit string, c colours, expr string) *stat.PanelBuilder {
	return begin(stat.NewPanelBuilder(), at, title, description, unit).
		WithTarget(q(title, expr).target(0).Instant()).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		Orientation(common.VizOrientationAuto).
		GraphMode(common.BigValueGraphModeNone).
		ColorScheme(colourMode(dashboard.FieldColorModeIdThresholds)).
		Thresholds(c.thresholds())
}

// count is one whole number, as of the end of the range.
func count(title, description string, c colours, expr string) panel {
	return func(at place) cog.Builder[dashboard.Panel] {
		return newStat(at, title, description, "locale", c, expr).Decimals(0)
	}
}

// linkCount is a count that saltweir has only with the link or, of jobs and returns, with keys.
func linkCount(title, description string, c colours, expr string) panel {
	return func(at place) cog.Builder[dashboard.Panel] {
		return newStat(at, title, description, "locale", c, expr).Decimals(0).NoValue(noData + "needs the link")
	}
}

// banner is one word on a field of its colour.
func banner(title, description, expr string, states []state) panel {
	return func(at place) cog.Builder[dashboard.Panel] {
		return newStat(at, title, description, units.NoUnit, always("red"), expr).
			Mappings(mappings(states)).
			ColorMode(common.BigValueColorModeBackground)
	}
}

func legend(show bool) *common.VizLegendOptionsBuilder {
	return common.NewVizLegendOptionsBuilder().
		ShowLegend(show).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)
}

func tooltip(mode common.TooltipDisplayMode) *common.VizTooltipOptionsBuilder {
	return common.NewVizTooltipOptionsBuilder().Mode(mode).Sort(common.SortOrderDescending)
}

func newGraph(at place, title, description, unit string, queries []query) *timeseries.PanelBuilder {
	b := begin(timeseries.NewPanelBuilder(), at, title, description, unit).
		Min(0).
		LineWidth(1).
		ColorScheme(colourMode(dashboard.FieldColorModeIdPaletteClassic)).
		Legend(legend(true)).
		Tooltip(tooltip(common.TooltipDisplayModeMulti))
	for i, x := range queries {
		b.WithTarget(x.target(i).Range())
	}
	return b
}

func graph(title, description, unit string, queries ...query) panel {
	return func(at place) cog.Builder[dashboard.Panel] {
		return newGraph(at, title, description, unit, queries).FillOpacity(10).ShowPoints(common.VisibilityModeAuto)
	}
}

// bars are counts for each STEP, which holds two scrapes even if they are a minute apart.
func bars(title, description string, queries ...query) panel {
	return func(at place) cog.Builder[dashboard.Panel] {
		return newGraph(at, title, description, units.Short, queries).
			Interval("2m").
			DrawStyle(common.GraphDrawStyleBars).
			BarAlignment(common.BarAlignmentBefore).
			FillOpacity(80).
			ShowPoints(common.VisibilityModeNever).
			Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal).Group("A"))
	}
}

// timeline is a band for each series. Its colour mode is not the default,
// thresholds, under which Grafana would show their ranges instead of the words.
func timeline(title, description string, x query, states []state) panel {
	return func(at place) cog.Builder[dashboard.Panel] {
		return begin(statetimeline.NewPanelBuilder(), at, title, description, units.NoUnit).
			WithTarget(x.target(0).Range()).
			Mappings(mappings(states)).
			ColorScheme(colourMode(dashboard.FieldColorModeIdFixed).FixedColor("gray")).
			FillOpacity(80).
			Legend(legend(false)).
			Tooltip(tooltip(common.TooltipDisplayModeSingle))
	}
}

// list is a table with a column for each label, and one named value for the
// number. none says why there may be no rows.
func list(title, description, unit, value, none, expr string, states ...state) panel {
	return func(at place) cog.Builder[dashboard.Panel] {
		b := begin(table.NewPanelBuilder(), at, title, description, unit).
			WithTarget(q("", expr).target(0).Instant().Format(prometheus.PromQueryFormatTable)).
			NoValue(noData + none).
			Footer(common.NewTableFooterOptionsBuilder().Show(false).Reducer([]string{})).
			WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: map[string]any{
				"excludeByName": map[string]bool{"Time": true},
				"renameByName":  map[string]string{"Value": value},
			}})
		if len(states) > 0 {
			b.OverrideByName(value, []dashboard.DynamicConfigValue{
				{Id: "mappings", Value: mappings(states)},
				{Id: "custom.cellOptions", Value: common.NewTableColoredBackgroundCellOptions()},
			})
		}
		return b
	}
}

// traces lists Jaeger's latest traces that have a span with this name and these tags.
// The SDK has no type for that query.
func traces(title, description, span, tags string) panel {
	return func(at place) cog.Builder[dashboard.Panel] {
		jaeger := common.DataSourceRef{Type: new("jaeger"), Uid: new("${traces}")}
		return begin(table.NewPanelBuilder(), at, title, description, units.NoUnit).
			Datasource(jaeger).
			Footer(common.NewTableFooterOptionsBuilder().Show(false).Reducer([]string{})).
			WithTarget(variants.NewUnknownDataqueryBuilderFromObject(variants.UnknownDataquery{
				"refId": "A", "datasource": jaeger, "queryType": "search",
				"service": "${service}", "operation": span, "tags": tags, "limit": 20,
			}))
	}
}
