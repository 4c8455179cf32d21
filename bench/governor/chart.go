package main

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
)

// drawChart draws, for each engine, the slowdown at each of crowdSizes.
func drawChart(slowdowns map[string][]float64) string {
	const left, right, top, bottom = 56.0, 560.0, 56.0, 296.0
	highest := 4 * math.Ceil(slices.Max(slices.Concat(slowdowns["cdp"], slowdowns["governor"]))/4+0.1)
	x := func(leases int) float64 {
		return left + 24 + (right-left-48)*float64(leases-1)/float64(slices.Max(crowdSizes)-1)
	}
	y := func(slowdown float64) float64 { return bottom - (bottom-top)*slowdown/highest }

	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	text := func(x, y float64, anchor, fill, content string) {
		add(`<text x="%.0f" y="%.0f" text-anchor="%s" fill="%s">%s</text>`, x, y, anchor, fill, content)
	}
	const ink = "#444"
	title := fmt.Sprintf("Slowdown delivered when every lease asks for 4x, on %d cores", runtime.NumCPU())
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 350" width="640" height="350" role="img" font-family="sans-serif" font-size="13">`)
	add(`<title>%s</title>`, title)
	add(`<rect width="640" height="350" fill="#fff"/>`)
	add(`<text x="%.0f" y="28" font-size="15" font-weight="bold" fill="#111">%s</text>`, left, title)
	for level := 0.0; level <= highest; level += 4 {
		add(`<path d="M%.0f %.0fH%.0f" stroke="#ddd"/>`, left, y(level), right)
		text(left-8, y(level)+4, "end", ink, fmt.Sprintf("%gx", level))
	}
	for _, n := range crowdSizes {
		text(x(n), bottom+18, "middle", ink, fmt.Sprint(n))
	}
	text((left+right)/2, bottom+40, "middle", ink, "busy leases at once")

	for _, line := range []struct {
		engine, colour string
		labelOffset    float64
	}{{"cdp", "#c2410c", -10}, {"governor", "#1d4ed8", 20}} {
		var points []string
		values := slowdowns[line.engine]
		for i, v := range values {
			points = append(points, fmt.Sprintf("%.0f,%.0f", x(crowdSizes[i]), y(v)))
			add(`<circle cx="%.0f" cy="%.0f" r="4" fill="%s"/>`, x(crowdSizes[i]), y(v), line.colour)
			text(x(crowdSizes[i]), y(v)+line.labelOffset, "middle", line.colour, fmt.Sprintf("%.1fx", v))
		}
		add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(points, " "), line.colour)
		text(right+4, y(values[len(values)-1])+4, "start", line.colour, line.engine)
	}
	add(`</svg>`)
	return svg.String()
}
