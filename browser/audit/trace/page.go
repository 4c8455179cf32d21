package trace

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
)

// ErrNoNavigation means that the trace does not show the page's frame loading a document.
var ErrNoNavigation = errors.New("the trace shows no navigation")

// Page is what a trace says of a page. Times count from the start of the first navigation, as the
// person who asked for the page waits from then on. A moment that never came is 0.
type Page struct {
	// Origin is the start of the first navigation on Chrome's monotonic clock.
	Origin float64
	// LastNavigation is when the navigation to the document that stayed began. Paints and load events are that document's.
	LastNavigation float64
	// End is the end of the trace.
	End float64
	// Truncated says that the end of the trace was over a limit and left out.
	Truncated bool

	FCP, DOMContentLoaded, Loaded float64
	LCP                           *Paint

	// LongTasks are the main thread's tasks of 50 ms or more, in order.
	LongTasks []Task
	// LongestTaskAfterPaint is the longest that an input after FCP could have waited.
	LongestTaskAfterPaint float64
	// MainThreadTime is all of the main thread's work, and ScriptTime the JavaScript in it.
	MainThreadTime, ScriptTime float64
	// BeforePaint is how long each script ran before FCP, by URL. Inline scripts are under their document's.
	BeforePaint map[string]float64

	// Shifts are the layout shifts of all frames that count towards CLS, in order.
	Shifts []Shift
	// Measures are those of the top document's process.
	Measures []Measure
	// Frames are the distinct screenshots, in order. There are none if some were over the limit.
	Frames []Frame
	// Images are the painted images by URL, and Requests the requests by their id in the protocol.
	Images   map[string]Image
	Requests map[string]Request
}

// Node is a DOM node: ID is its backend id in the renderer Process.
type Node struct {
	Process int
	ID      int64
}

// Paint is the largest contentful paint of all the page's frames.
type Paint struct {
	Time        float64
	Frame       string
	MainProcess bool
	Node        Node
	NodeName    string
	Image, Lazy bool
	URL         string // of the image, which Chrome may have cut short
}

// Task is a stretch of main-thread work, and the script that took most of it, if any did.
type Task struct {
	Start, End float64
	URL        string
}

// Shift is one layout shift, and what happened just before it.
type Shift struct {
	Time, Score float64
	Frame       string
	MainProcess bool
	Moved       Node // the largest element that moved
	AfterInput  bool // as Chrome sees it; only in Work

	Since      float64 // the earliest that its cause can lie
	Unsized    Node    // an image with no set size that appeared with the shift
	UnsizedURL string
	NewFrame   bool   // a child frame was added
	Script     string // the script that last ran
}

// Frame is a screenshot.
type Frame struct {
	Time float64
	JPEG []byte
}

// Image is an image's largest paint.
type Image struct {
	FilePixels  float64
	ShownPixels float64 // CSS pixels
	CSS         bool    // a background
	Responsive  bool    // chosen by srcset or picture
}

// Request is what only the renderer knows about a request.
type Request struct {
	Frame    string
	Blocking bool // it held up rendering
	Preload  bool
	FoundIn  string // the document or style sheet whose parser asked for it
}

// A shift's cause lies after the frame before it, but is sought within these bounds.
const minCauseWindow, maxCauseWindow = 200, 2000

func (c *collector) page(o Options) (*Page, error) {
	for _, marks := range c.marks {
		slices.SortStableFunc(marks, func(a, b mark) int { return cmp.Compare(a.time, b.time) })
	}
	frame, navigation := o.Frame, c.navigation(o)
	if navigation == nil {
		return nil, ErrNoNavigation
	}
	origin, main := c.wayTo(*navigation, o)
	p := &Page{
		Origin: origin, LastNavigation: navigation.time - origin, End: c.end - origin,
		Images: c.images, Requests: c.requests, BeforePaint: map[string]float64{},
	}
	if paints := c.since(navigation.time, frame, "firstContentfulPaint"); len(paints) > 0 {
		p.FCP = paints[0].time - origin
	}
	// The first, as in Lighthouse, though it may be that of the empty document that a new frame starts with.
	if parsed := c.since(navigation.time, frame, "domContentLoadedEventEnd"); len(parsed) > 0 {
		p.DOMContentLoaded = parsed[0].time - origin
	}
	if loaded := c.since(navigation.time, frame, "loadEventEnd"); len(loaded) > 0 {
		p.Loaded = loaded[len(loaded)-1].time - origin
	}
	if p.LCP = c.largestPaint(*navigation); p.LCP != nil {
		p.LCP.Time += p.LastNavigation
	}
	p.addTasks(main)
	if p.LCP != nil && !p.LCP.MainProcess {
		// The page's content is in another site's frame, so that is where a tap would wait.
		p.addTasks(c.mainThread(p.LCP.Node.Process))
	}
	p.Measures = c.measures(func(process int) bool { return process == navigation.node.Process })
	p.Shifts = c.shifts(origin, *navigation, main)
	if !c.framesLost {
		p.Frames = distinctFrames(c.frames, p.Origin)
	}
	return p, nil
}

// navigation finds the start of the page's last navigation, in the process that showed it.
func (c *collector) navigation(o Options) *mark {
	wanted := func(m mark) bool { return m.frame == o.Frame && (o.Document == "" || m.navigation == o.Document) }
	for _, m := range slices.Backward(c.marks["navigationStart"]) {
		if wanted(m) && strings.HasPrefix(m.url, "http") {
			return &m
		}
	}
	for _, m := range c.marks["firstContentfulPaint"] {
		if wanted(m) && o.Document != "" {
			m.time = o.Requested
			return &m
		}
	}
	return nil
}

// wayTo returns when the first of the navigations up to last began, and the main-thread work of the
// processes that showed their documents.
func (c *collector) wayTo(last mark, o Options) (origin float64, main *thread) {
	origin = min(last.time, cmp.Or(o.FirstRequested, last.time))
	processes := map[int]bool{last.node.Process: true}
	for _, m := range c.marks["navigationStart"] {
		if m.frame == o.Frame && m.time < last.time && strings.HasPrefix(m.url, "http") {
			origin, processes[m.node.Process] = min(origin, m.time), true
		}
	}
	main = &thread{}
	for id, t := range c.threads {
		switch {
		case t.isMain && id.pid == last.node.Process:
			main.tasks, main.scripts = append(main.tasks, t.tasks...), append(main.scripts, t.scripts...)
		case t.isMain && processes[id.pid]:
			later := func(s span) bool { return s.start >= last.time }
			main.tasks = append(main.tasks, slices.DeleteFunc(t.tasks, later)...)
			main.scripts = append(main.scripts, slices.DeleteFunc(t.scripts, later)...)
		}
	}
	return origin, main
}

// mainThread is the work of one renderer's main thread.
func (c *collector) mainThread(process int) *thread {
	for id, t := range c.threads {
		if t.isMain && id.pid == process {
			return t
		}
	}
	return &thread{}
}

// since lists a frame's marks of one kind after a moment.
func (c *collector) since(origin float64, frame, kind string) []mark {
	return slices.DeleteFunc(slices.Clone(c.marks[kind]), func(m mark) bool { return m.frame != frame || m.time <= origin })
}

// largestPaint picks the largest of each frame's last candidate, as Chrome does for the LCP of real visits.
func (c *collector) largestPaint(navigation mark) *Paint {
	latest := map[string]mark{}
	for _, m := range c.marks["largestContentfulPaint::Candidate"] {
		if m.time > navigation.time && c.inPage(m.frame, navigation.frame) {
			latest[m.frame] = m
		}
	}
	maps.DeleteFunc(latest, func(_ string, m mark) bool { return m.invalid })
	if len(latest) == 0 {
		return nil
	}
	last := slices.MaxFunc(slices.Collect(maps.Values(latest)), func(a, b mark) int {
		return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(b.time, a.time))
	})
	paint := &Paint{
		Time: last.time - navigation.time, Frame: last.frame, MainProcess: last.node.Process == navigation.node.Process,
		Node: last.node, NodeName: last.nodeName, Image: last.image, Lazy: last.lazy,
	}
	for _, m := range c.since(navigation.time, last.frame, "LargestImagePaint::Candidate") {
		if last.image && m.node == last.node && m.time <= last.time {
			paint.URL = m.url
		}
	}
	return paint
}

func (p *Page) addTasks(main *thread) {
	byStart := func(a, b span) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end)) }
	slices.SortFunc(main.tasks, byStart)
	slices.SortFunc(main.scripts, byStart)
	p.MainThreadTime += covered(main.tasks, p.Origin)
	p.ScriptTime += covered(main.scripts, p.Origin)
	maps.Copy(p.BeforePaint, timeByScript(within(main.scripts, p.Origin+p.LastNavigation, p.Origin+p.FCP), p.Origin+p.FCP))
	for i, t := range main.tasks {
		long := t.end-t.start >= longTask
		if i+1 < len(main.tasks) { // Chrome's tasks sometimes overlap.
			t.end = min(t.end, main.tasks[i+1].start)
		}
		p.LongestTaskAfterPaint = max(p.LongestTaskAfterPaint, t.end-max(t.start, p.Origin+p.FCP))
		if !long || t.end <= p.Origin {
			continue
		}
		p.LongTasks = append(p.LongTasks, Task{t.start - p.Origin, t.end - p.Origin, culprit(within(main.scripts, t.start, t.end))})
	}
	slices.SortStableFunc(p.LongTasks, func(a, b Task) int { return cmp.Compare(a.Start, b.Start) })
}

// covered is the time after origin that lies in any of the sorted spans.
func covered(spans []span, origin float64) (total float64) {
	for _, s := range spans {
		if s.end > origin {
			total += s.end - max(s.start, origin)
			origin = s.end
		}
	}
	return total
}

// within returns the sorted spans that start in [from, to).
func within(spans []span, from, to float64) []span {
	find := func(at float64) int {
		i, _ := slices.BinarySearchFunc(spans, at, func(s span, at float64) int { return cmp.Compare(s.start, at) })
		return i
	}
	i := find(from)
	return spans[i:max(i, find(to))]
}

// culprit names the script that most of the sorted spans' time belongs to.
func culprit(scripts []span) (worst string) {
	spent := timeByScript(scripts, math.Inf(1))
	for _, url := range slices.Sorted(maps.Keys(spent)) {
		if spent[url] > spent[worst] {
			worst = url
		}
	}
	return worst
}

// timeByScript adds up the sorted spans, as far as they lie before until. A span that names no script
// belongs to the first one named inside it, or else to the last one named before it.
func timeByScript(scripts []span, until float64) map[string]float64 {
	spent := map[string]float64{}
	var url string
	for i := 0; i < len(scripts); {
		outer, named := scripts[i], ""
		for ; i < len(scripts) && (scripts[i] == outer || scripts[i].start < outer.end); i++ {
			named = cmp.Or(named, scripts[i].url.Value())
		}
		if url = cmp.Or(named, url); url != "" {
			spent[url] += min(outer.end, until) - outer.start
		}
	}
	return spent
}

// inPage reports whether frame is main or lies inside it.
func (c *collector) inPage(frame, main string) bool {
	for depth := 0; frame != "" && depth < 100; depth++ {
		if frame == main {
			return true
		}
		frame = c.parents[frame]
	}
	return false
}

// shifts lists the page's layout shifts. Chrome marks some as following input, since it takes the emulated
// viewport for that. Nobody touches a page while it is timed, so they count like the rest.
func (c *collector) shifts(origin float64, navigation mark, main *thread) (shifts []Shift) {
	for _, m := range c.marks["LayoutShift"] {
		if m.time < origin || m.score <= 0 || m.score > 1 || !c.inPage(m.frame, navigation.frame) {
			continue
		}
		s := Shift{Time: m.time - origin, Score: m.score, Frame: m.frame, Moved: m.node, MainProcess: m.node.Process == navigation.node.Process}
		if len(shifts) < maxExplained {
			c.explain(&s, m, main)
		}
		shifts = append(shifts, s)
	}
	return shifts
}

// maxExplained bounds the shifts for which causes are sought.
const maxExplained = 1000

func (c *collector) explain(s *Shift, m mark, main *thread) {
	since, frames := m.time-maxCauseWindow, 0
	for _, frame := range slices.Backward(c.marks["PrePaint"]) {
		if frame.time <= m.time && frame.node.Process == m.node.Process {
			frames++
			if frames == 2 { // the first is the shift's own
				since = min(max(frame.time, since), m.time-minCauseWindow)
				break
			}
		}
	}
	s.Since = s.Time - (m.time - since)
	nearest := float64(minCauseWindow)
	for _, unsized := range c.marks["LayoutImageUnsized"] {
		paint, ok := c.firstPaint[unsized.node]
		if lag := paint.time - m.time; ok && unsized.node.Process == m.node.Process && lag >= 0 && lag < nearest {
			nearest, s.Unsized, s.UnsizedURL = lag, unsized.node, paint.url
		}
	}
	s.NewFrame = slices.ContainsFunc(c.marks["navigationStart"], func(n mark) bool {
		// A new frame starts with an empty document, in its parent's process.
		return n.frame != m.frame && n.url == "" && n.node.Process == m.node.Process && n.time <= m.time && n.time > since
	})
	if !s.MainProcess {
		return
	}
	// A long script starts well before the shift that it causes.
	for _, script := range slices.Backward(within(main.scripts, m.time-5000, m.time)) {
		if script.url.Value() != "" && script.end > since {
			s.Script = script.url.Value()
			return
		}
	}
}
