package sweepreport

import (
	"cmp"
	"slices"

	"slowlane/farm/sweep/results"
)

// A heat map keeps the worst pages and conditions that fit, so that a report opens at once at any size.
const (
	maxGridColumns = 48
	maxGridCells   = 2400
)

// grid is a heat map of pages against conditions, with one layer for each metric.
type grid struct {
	// Name keeps the switches of two grids on one page apart.
	Name string
	// Header has a row for each part of the conditions that varies; Fixed names the other parts.
	Header                    [][]gridHead
	Fixed                     []string
	Layers                    []gridLayer
	MorePages, MoreConditions int

	pages   []string
	columns []results.Condition
}

type gridHead struct {
	Text string
	Span int
}

type gridLayer struct {
	Metric string
	Rows   []gridRow
	Legend []gridCell
	// Alarms counts the cells that fail by this metric, so that the switch tells where to look.
	Alarms int
}

type gridRow struct {
	Name, URL string
	Cells     []gridCell
}

type gridCell struct {
	Text, Class, Anchor string
	// Says is what the colour and the marks mean, for those who cannot see them.
	Says  string
	Alarm bool
}

// newGrid lays out the cells, which come worst first. Columns are in the order of planned.
func newGrid(name string, worstFirst, planned []results.CellKey) *grid {
	g := &grid{Name: name}
	pages, conditions := map[string]bool{}, map[results.Condition]bool{}
	for _, k := range worstFirst {
		if !pages[k.URL] {
			pages[k.URL], g.pages = true, append(g.pages, k.URL)
		}
		if !conditions[k.Condition] {
			conditions[k.Condition], g.columns = true, append(g.columns, k.Condition)
		}
	}
	g.columns, g.MoreConditions = first(g.columns, maxGridColumns)
	g.pages, g.MorePages = first(g.pages, maxGridCells/max(len(g.columns), 4))

	place := map[string]int{}
	for _, k := range planned {
		for _, part := range []string{k.Device, k.Network, k.Variant} {
			if _, ok := place[part]; !ok {
				place[part] = len(place)
			}
		}
	}
	slices.SortFunc(g.columns, func(a, b results.Condition) int {
		return cmp.Or(place[a.Device]-place[b.Device], place[a.Network]-place[b.Network], cmp.Compare(b.CPUTier, a.CPUTier), cmp.Compare(a.CPURate, b.CPURate), a.Users-b.Users,
			place[a.Variant]-place[b.Variant])
	})
	g.head()
	return g
}

// head groups neighbouring columns under the parts that they share.
func (g *grid) head() {
	starts := make([]bool, len(g.columns))
	for level, part := range []func(results.Condition) string{
		func(c results.Condition) string { return c.Device },
		func(c results.Condition) string { return c.Network },
		func(c results.Condition) string { return c.CPU() + " CPU" },
		func(c results.Condition) string { return plural(c.Users, "user") },
		func(c results.Condition) string { return c.Variant },
	} {
		var row []gridHead
		varies := false
		for i, c := range g.columns {
			varies = varies || part(c) != part(g.columns[0])
			if starts[i] = starts[i] || i == 0 || part(c) != part(g.columns[i-1]); starts[i] {
				row = append(row, gridHead{Text: shortLine(part(c), 40)})
			}
			row[len(row)-1].Span++
		}
		switch {
		case varies:
			g.Header = append(g.Header, row)
		case len(row) > 0 && row[0].Text != "" && (level != 3 || g.columns[0].Users > 1):
			g.Fixed = append(g.Fixed, row[0].Text)
		}
	}
	if g.Header == nil && len(g.columns) > 0 {
		g.Header, g.Fixed = [][]gridHead{{{shortLine(g.columns[0].String(), 80), len(g.columns)}}}, nil
	}
}

// addLayer draws one metric.
func (g *grid) addLayer(metric, origin string, legend []gridCell, draw func(results.CellKey) gridCell) {
	layer := gridLayer{Metric: metric, Legend: legend}
	for _, page := range g.pages {
		row := gridRow{Name: shortLine(pageName(page, origin), 70), URL: shortLine(pageName(page, ""), 300)}
		for _, condition := range g.columns {
			cell := draw(results.CellKey{URL: page, Condition: condition})
			row.Cells = append(row.Cells, cell)
			if cell.Alarm {
				layer.Alarms++
			}
		}
		layer.Rows = append(layer.Rows, row)
	}
	g.Layers = append(g.Layers, layer)
}
