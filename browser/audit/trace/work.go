package trace

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// SamplingCategories add V8's samples, and the stacks that force layouts. They change a page's timings.
var SamplingCategories = []string{"disabled-by-default-v8.cpu_profiler", "disabled-by-default-devtools.timeline.stack"}

// ErrNoPage means that the page's process never began to trace.
var ErrNoPage = errors.New("the trace shows no work of the page")

// Work is what a tab did during a trace, through any number of documents. Times are on the trace's own clock.
// Lists are in order.
type Work struct {
	// Truncated says that the end of the trace was over a limit and left out.
	Truncated bool
	// LongTasks, Measures, Renders and Threads are those of the top frame's processes, and of any that took input.
	LongTasks    []Task
	Measures     []Measure
	Renders      []Render
	Threads      [][]Sample
	Interactions []Interaction
	Shifts       []Shift

	// read is when the trace was read, and readAt the same moment on its clock.
	read   time.Time
	readAt float64
}

// At puts a moment on the trace's clock.
func (w *Work) At(t time.Time) float64 { return w.readAt + t.Sub(w.read).Seconds()*1000 }

// Measure is one performance.measure.
type Measure struct {
	Name string
	Period
}

// Render is one recalculation of styles, or one layout.
type Render struct {
	Period
	Layout   bool
	Elements int
	// Stack, innermost first, is that of the script that forced it.
	Stack []Position
}

// Position is a place in a script, counted from 0.
type Position struct {
	Function string `json:"functionName"`
	URL      string `json:"url"`
	Line     int    `json:"lineNumber"`
	Column   int    `json:"columnNumber"`
}

// ReadWork parses a trace of a Chrome on this machine, as Read does.
func ReadWork(r io.Reader, o Options) (*Work, error) {
	c := newCollector()
	c.keepsWork = true
	truncated, err := scan(r, o, c.add)
	if err != nil {
		return nil, err
	}
	var now unix.Timespec
	if err := unix.ClockGettime(chromeClock, &now); err != nil {
		return nil, err
	}
	w := &Work{Truncated: truncated, read: time.Now(), readAt: float64(now.Nano()) / 1e6, Interactions: c.interactions()}
	processes := map[int]bool{}
	for _, shown := range c.shown {
		processes[shown.process] = processes[shown.process] || shown.frame == o.Frame
	}
	for _, e := range c.inputs {
		processes[e.process] = processes[e.process] || e.ID != 0
	}
	tasks := &Page{BeforePaint: map[string]float64{}}
	for id, t := range c.threads {
		if t.isMain && processes[id.pid] {
			tasks.addTasks(t)
			w.Renders, w.Threads = append(w.Renders, t.renders...), append(w.Threads, c.samplesOf(id))
		}
	}
	if len(w.Threads) == 0 {
		return nil, ErrNoPage
	}
	w.LongTasks, w.Measures = tasks.LongTasks, c.measures(func(process int) bool { return processes[process] })
	slices.SortFunc(w.Renders, func(a, b Render) int { return cmp.Compare(a.Start, b.Start) })
	for _, m := range c.marks["LayoutShift"] {
		if m.score > 0 && m.score <= 1 && c.inPage(m.frame, o.Frame) {
			w.Shifts = append(w.Shifts, Shift{Time: m.time, Score: m.score, AfterInput: m.afterInput})
		}
	}
	slices.SortFunc(w.Shifts, func(a, b Shift) int { return cmp.Compare(a.Time, b.Time) })
	return w, nil
}

// shownFrame says that a process held a frame.
type shownFrame struct {
	frame   string
	process int
}

func (c *collector) addStart(_ *event, a *args) {
	for _, f := range a.Data.Frames[:min(len(a.Data.Frames), maxMarks)] {
		c.addFrame(f.Frame, f.Parent, f.Process)
	}
}

func (c *collector) addFrame(frame, parent string, process int) {
	if len(c.shown) < maxMarks {
		c.shown = append(c.shown, shownFrame{bounded(frame), process})
		if parent != "" {
			c.parents[bounded(frame)] = bounded(parent)
		}
	}
}

const (
	maxRenders    = 200_000
	maxStackDepth = 20
)

func (c *collector) addRender(e *event, a *args) {
	c.renders++
	if c.renders > maxRenders {
		return
	}
	r := Render{Period: Period{e.TS / 1000, (e.TS + e.Dur) / 1000}, Layout: e.Name == "Layout", Elements: max(a.Elements, a.Begin.Dirty)}
	for _, p := range a.Begin.Stack[:min(len(a.Begin.Stack), maxStackDepth)] {
		r.Stack = append(r.Stack, Position{shared(p.Function), shared(p.URL), p.Line - 1, p.Column - 1})
	}
	t := c.thread(e)
	t.renders = append(t.renders, r)
}

// measureKey pairs the two events of a measure.
type measureKey struct {
	process  int
	id, name string
}

func (c *collector) addMeasure(e *event) {
	c.measureCount++
	if c.measureCount <= 2*maxMarks {
		key := measureKey{e.PID, string(e.ID) + string(e.LocalID), bounded(e.Name)}
		c.measureEdges[key] = append(c.measureEdges[key], e.TS/1000)
	}
}

// measures lists those of some processes, in the order of their ends.
func (c *collector) measures(wanted func(process int) bool) (all []Measure) {
	for key, edges := range c.measureEdges {
		slices.Sort(edges) // Chrome uses an id again only once it has ended.
		for pair := range slices.Chunk(edges, 2) {
			if wanted(key.process) && len(pair) == 2 {
				all = append(all, Measure{key.name, Period{pair[0], pair[1]}})
			}
		}
	}
	slices.SortFunc(all, func(a, b Measure) int { return cmp.Or(cmp.Compare(a.End, b.End), strings.Compare(a.Name, b.Name)) })
	return all
}
