package sweepreport

import (
	"fmt"
	"math"
	"strings"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

// maxDots bounds the runs drawn in one strip; more are thinned evenly, keeping both ends.
const maxDots = 60

// axis maps values to the 0 to 100 of a drawing.
type axis struct{ from, to float64 }

func (a axis) at(v float64) float64 {
	if a.to <= a.from {
		return 0
	}
	return math.Round(min(max((v-a.from)/(a.to-a.from), 0), 1)*1000) / 10
}

// dots is an SVG path with a dot for each sorted value, staggered about the line y so that equal ones show.
func (a axis) dots(values []float64, y int) string {
	var path strings.Builder
	n := min(len(values), maxDots)
	for i := range n {
		fmt.Fprintf(&path, "M%g %dh0", a.at(values[i*(len(values)-1)/max(n-1, 1)]), y+[]int{0, -3, 3}[i%3])
	}
	return path.String()
}

// strip draws the runs of one metric on a line from 0.
type strip struct {
	Dots                string
	Median, From, Width float64
	Budget              *float64
	Heat                int
	End                 string
}

func newStrip(id string, values []float64, s results.Stats, limit *float64) strip {
	a := axis{0, max(s.Max, bands[id][0]/2)}
	if limit != nil {
		a.to = max(a.to, *limit)
	}
	a.to = roundUp(a.to)
	if id == results.MetricScore {
		a.to = 100
	}
	p := strip{Dots: a.dots(values, 10), Median: a.at(s.Median), From: a.at(s.CILow), Heat: heat(id, s.Median), End: Value(id, a.to)}
	p.Width = math.Round((a.at(s.CIHigh)-p.From)*10) / 10
	if limit != nil {
		p.Budget = new(a.at(*limit))
	}
	return p
}

// roundUp returns a round number a little above v, for the end of an axis.
func roundUp(v float64) float64 {
	if v <= 0 {
		return 1
	}
	unit := math.Pow10(int(math.Floor(math.Log10(v))))
	for _, factor := range []float64{1.2, 1.5, 2, 3, 4, 5, 6, 8, 10} {
		if factor*unit > v*1.02 {
			return factor * unit
		}
	}
	return 12 * unit
}

// pairStrip draws the runs of a base above those of a head, on an axis that just holds both.
type pairStrip struct {
	BaseDots, HeadDots string
	Base, Head         float64
}

func newPairStrip(c *results.Change) *pairStrip {
	if c.Delta == nil {
		return nil
	}
	a := axis{min(c.BaseRuns[0], c.HeadRuns[0]), max(c.BaseRuns[len(c.BaseRuns)-1], c.HeadRuns[len(c.HeadRuns)-1])}
	// An axis of less than two minimum effects would make a trifle look large.
	margin := max(0, 2*c.MinEffect-(a.to-a.from))/2 + (a.to-a.from)/20
	a.from, a.to = a.from-margin, a.to+margin
	return &pairStrip{a.dots(c.BaseRuns, 8), a.dots(c.HeadRuns, 24), a.at(*c.Base), a.at(*c.Head)}
}

// loadChart draws LCP against users: the median as a line, in a band from the fastest run to p95.
type loadChart struct {
	Line, Band string
	Points     []point
	XTicks     []point
	YTicks     []point
}

type point struct {
	X, Y  float64
	Label string
	Heat  int
}

// The plot area of a loadChart, in its 340 by 130 view box.
const chartLeft, chartRight, chartTop, chartBottom = 58, 322, 10, 106

func newLoadChart(steps []*results.Cell) *loadChart {
	var top float64
	for _, c := range steps {
		top = max(top, c.Stats[farm.MetricLCP].P95)
	}
	if top == 0 {
		return nil
	}
	users, times := axis{float64(steps[0].Users), float64(steps[len(steps)-1].Users)}, axis{0, roundUp(top)}
	y := func(v float64) float64 { return math.Round(chartBottom - times.at(v)*(chartBottom-chartTop)/100) }
	chart := &loadChart{}
	for _, v := range []float64{0, times.to / 2, times.to} {
		chart.YTicks = append(chart.YTicks, point{Y: y(v), Label: Value(farm.MetricLCP, v)})
	}
	var upper, lower string
	for _, c := range steps {
		x := math.Round(chartLeft + users.at(float64(c.Users))*(chartRight-chartLeft)/100)
		if n := len(chart.XTicks); n == 0 || x-chart.XTicks[n-1].X >= 16 {
			chart.XTicks = append(chart.XTicks, point{X: x, Label: count(c.Users)})
		}
		if s, ok := c.Stats[farm.MetricLCP]; ok {
			chart.Points = append(chart.Points, point{X: x, Y: y(s.Median), Heat: heat(farm.MetricLCP, s.Median)})
			chart.Line += fmt.Sprintf("%g,%g ", x, y(s.Median))
			upper, lower = upper+fmt.Sprintf("%g,%g ", x, y(s.P95)), fmt.Sprintf("%g,%g ", x, y(s.Min))+lower
		}
	}
	chart.Band = upper + lower
	return chart
}
