package main

import (
	"encoding/json"
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

// board is a dashboard in the classic format, which is the one that every Grafana in use can load.
type board struct {
	uid, title string
	variables  []cog.Builder[dashboard.VariableModel]
	rows       []row
}

type row struct {
	title  string
	panels []cog.Builder[dashboard.Panel]
}

func newRow(title string, panels ...cog.Builder[dashboard.Panel]) row { return row{title, panels} }

func (b board) json() ([]byte, error) {
	tags := []string{"lustre-agent"}
	builder := dashboard.NewDashboardBuilder(b.title) //nolint:staticcheck // the classic format is meant
	builder.Uid(b.uid).Tags(tags).Refresh("1m").Time("now-3h", "now").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(dashboard.NewDashboardLinkBuilder("Lustre").Type(dashboard.DashboardLinkTypeDashboards).Tags(tags).KeepTime(true)).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	for _, variable := range b.variables {
		builder.WithVariable(variable)
	}
	for _, r := range b.rows {
		builder.WithRow(dashboard.NewRowBuilder(r.title))
		for _, panel := range r.panels {
			builder.WithPanel(panel)
		}
	}
	built, err := builder.Build()
	if err != nil {
		return nil, fmt.Errorf("dashboard %s: %w", b.uid, err)
	}
	content, err := json.MarshalIndent(built, "", "  ")
	return append(content, '\n'), err
}

// series is one query of a graph, and the name of its lines.
type series struct{ legend, expr string }

func graph(title, unit string, queries ...series) *timeseries.PanelBuilder {
	panel := timeseries.NewPanelBuilder().Title(title).Datasource(datasource).Unit(unit).Min(0).Span(8).Height(8).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom))
	for i, q := range queries {
		panel.WithTarget(prometheus.NewDataqueryBuilder().RefId(string(rune('A' + i))).Expr(q.expr).LegendFormat(q.legend).Range())
	}
	return panel
}

// figure is one number, green at 0 and of the given colour above it.
func figure(title, colour, expr string) *stat.PanelBuilder {
	steps := []dashboard.Threshold{{Color: "green"}, {Color: colour, Value: new(1.0)}}
	return stat.NewPanelBuilder().Title(title).Datasource(datasource).Span(4).Height(4).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		Thresholds(dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(steps)).
		WithTarget(prometheus.NewDataqueryBuilder().RefId("A").Expr(expr).Instant())
}

// list is a table of a query's labels. Its values are shown under valueTitle, unless that is empty.
func list(title, valueTitle, expr string) *table.PanelBuilder {
	columns := struct {
		Exclude map[string]bool   `json:"excludeByName"`
		Rename  map[string]string `json:"renameByName"`
	}{map[string]bool{"Time": true, "Value": valueTitle == ""}, map[string]string{"Value": valueTitle}}
	return table.NewPanelBuilder().Title(title).Datasource(datasource).Span(8).Height(8).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: columns}).
		WithTarget(prometheus.NewDataqueryBuilder().RefId("A").Expr(expr).Instant().Format(prometheus.PromQueryFormatTable))
}

// choice is a variable that offers the values of a metric's label.
func choice(label, title, metric string) *dashboard.QueryVariableBuilder {
	query := fmt.Sprintf("label_values(%s, %s)", metric, label)
	return dashboard.NewQueryVariableBuilder(label).Label(title).Datasource(datasource).
		Query(dashboard.StringOrMap{String: &query}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
}
