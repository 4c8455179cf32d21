package trace

import (
	"bytes"
	"unique"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"slowlane/internal/clip"
)

// Limits on what is kept of a trace, far above what a real page makes. Tasks take a few words each,
// and are bounded by MaxSize.
const (
	maxMarks       = 20_000 // of each kind
	maxResources   = 20_000
	maxScreenshots = 64 << 20
	maxURL         = 4096
)

type event struct {
	Name     string         `json:"name"`
	Phase    string         `json:"ph"`
	Category isUserTiming   `json:"cat"`
	ID       jsontext.Value `json:"id"`
	LocalID  jsontext.Value `json:"id2"`
	PID      int            `json:"pid"`
	TID      int            `json:"tid"`
	TS       float64        `json:"ts"` // microseconds, as is Dur
	Dur      float64        `json:"dur"`
	Args     jsontext.Value `json:"args"`
}

// isUserTiming is all that is kept of an event's category.
type isUserTiming bool

func (is *isUserTiming) UnmarshalJSON(text []byte) error {
	*is = string(text) == `"blink.user_timing"`
	return nil
}

// args is the union of the arguments of the events that are read.
type args struct {
	Frame    string `json:"frame"`
	Name     string `json:"name"`
	Snapshot []byte `json:"snapshot"`
	Elements int    `json:"elementCount"`
	Begin    struct {
		Dirty int        `json:"dirtyObjects"`
		Stack []Position `json:"stackTrace"`
	} `json:"beginData"`
	Script struct {
		URL string `json:"source_location_url"`
	} `json:"animation_frame_script_timing_info"`
	Data struct {
		Frame       string `json:"frame"`
		FrameID     string `json:"frameID"`
		Parent      string `json:"parent"`
		URL         string `json:"url"`
		DocumentURL string `json:"documentLoaderURL"`
		Navigation  string `json:"navigationId"`
		Process     int    `json:"processId"`
		Frames      []struct {
			Frame   string `json:"frame"`
			Parent  string `json:"parent"`
			Process int    `json:"processId"`
		} `json:"frames"`
		eventTiming `json:",inline"`
		// Paints.
		NodeID    int64   `json:"nodeId"`
		DOMNodeID int64   `json:"DOMNodeId"`
		NodeName  string  `json:"nodeName"`
		Type      string  `json:"type"`
		Size      float64 `json:"size"`
		Loading   string  `json:"loadingAttr"`
		ImageURL  string  `json:"imageUrl"`
		Width     float64 `json:"width"`
		Height    float64 `json:"height"`
		SrcWidth  float64 `json:"srcWidth"`
		SrcHeight float64 `json:"srcHeight"`
		IsCSS     bool    `json:"isCSS"`
		IsPicture bool    `json:"isPicture"`
		Srcset    string  `json:"srcsetAttribute"`
		// Layout shifts.
		Score      float64 `json:"weighted_score_delta"`
		AfterInput bool    `json:"had_recent_input"`
		Moved      []struct {
			ID  int64     `json:"node_id"`
			Old []float64 `json:"old_rect"`
			New []float64 `json:"new_rect"`
		} `json:"impacted_nodes"`
		// Requests.
		RequestID      string `json:"requestId"`
		RenderBlocking string `json:"renderBlocking"`
		Priority       string `json:"priority"`
		ResourceType   string `json:"resourceType"`
		Preload        bool   `json:"isLinkPreload"`
		Initiator      struct {
			Type string `json:"type"`
			URL  string `json:"url"`
		} `json:"initiator"`
	} `json:"data"`
}

// mark is a moment in a frame's life. Which fields are set depends on its kind.
type mark struct {
	time        float64
	frame, url  string
	navigation  string
	node        Node
	nodeName    string
	image, lazy bool
	invalid     bool // an LCP candidate was withdrawn
	afterInput  bool
	size, score float64
}

// span is a stretch of a thread's time, and the script that ran in it if that is known.
type span struct {
	start, end float64
	url        unique.Handle[string]
}

type threadID struct{ pid, tid int }

type thread struct {
	isMain         bool
	tasks, scripts []span
	renders        []Render
}

// collector keeps what matters of events, which come in no useful order.
type collector struct {
	end          float64
	threads      map[threadID]*thread
	marks        map[string][]mark // by event name
	parents      map[string]string // of frames
	images       map[string]Image  // by URL
	firstPaint   map[Node]mark
	requests     map[string]Request
	frames       []Frame
	frameBytes   int
	framesLost   bool
	shown        []shownFrame
	measureEdges map[measureKey][]float64
	measureCount int

	// The rest is kept only with keepsWork.
	keepsWork               bool
	inputs                  []inputEvent
	profiles                map[profileID]*profile
	renders, samples, calls int // how many there were
}

func newCollector() *collector {
	return &collector{
		threads: map[threadID]*thread{}, marks: map[string][]mark{}, parents: map[string]string{},
		images: map[string]Image{}, firstPaint: map[Node]mark{}, requests: map[string]Request{},
		measureEdges: map[measureKey][]float64{}, profiles: map[profileID]*profile{},
	}
}

func (c *collector) thread(e *event) *thread {
	id := threadID{e.PID, e.TID}
	if c.threads[id] == nil {
		if len(c.threads) >= maxMarks {
			return &thread{}
		}
		c.threads[id] = &thread{}
	}
	return c.threads[id]
}

// add takes one event. One that is not shaped as expected is skipped.
func (c *collector) add(raw []byte) {
	var e event
	if json.Unmarshal(raw, &e, lenient) != nil || e.TS < 0 || e.Dur < 0 || e.TS+e.Dur > 1<<53 {
		return
	}
	start, end := e.TS/1000, (e.TS+e.Dur)/1000
	c.end = max(c.end, end)
	read := readers[e.Name]
	switch {
	case bool(e.Category) && e.Phase != "R": // The page chooses these names.
		if e.Phase == "b" || e.Phase == "e" {
			c.addMeasure(&e)
		}
		return
	case e.Name == "RunTask" && e.Dur > 0:
		t := c.thread(&e)
		t.tasks = append(t.tasks, span{start: start, end: end})
	case c.keepsWork && e.Phase == "P":
		c.addProfile(&e)
	case c.keepsWork && read == nil:
		read = workReaders[e.Name]
	}
	if read == nil {
		return
	}
	var a args
	if len(e.Args) > 0 && json.Unmarshal(e.Args, &a, lenient) != nil {
		return
	}
	read(c, &e, &a)
}

var readers = map[string]func(*collector, *event, *args){
	"thread_name":                        func(c *collector, e *event, a *args) { c.thread(e).isMain = a.Name == "CrRendererMain" },
	"FrameCommittedInBrowser":            (*collector).addCommit,
	"navigationStart":                    (*collector).addMark,
	"firstContentfulPaint":               (*collector).addMark,
	"domContentLoadedEventEnd":           (*collector).addMark,
	"loadEventEnd":                       (*collector).addMark,
	"largestContentfulPaint::Candidate":  (*collector).addMark,
	"largestContentfulPaint::Invalidate": (*collector).addMark,
	"LargestImagePaint::Candidate":       (*collector).addMark,
	"PrePaint":                           (*collector).addMark,
	"LayoutShift":                        (*collector).addMark,
	"LayoutImageUnsized":                 (*collector).addMark,
	"PaintImage":                         (*collector).addImage,
	"ResourceSendRequest":                (*collector).addRequest,
	"PreloadRenderBlockingStatusChange":  (*collector).addRequest,
	"Screenshot":                         (*collector).addScreenshot,
	"EvaluateScript":                     (*collector).addScript,
	"FunctionCall":                       (*collector).addScript,
	"RunMicrotasks":                      (*collector).addScript,
	"v8.compile":                         (*collector).addScript,
	"v8.compileModule":                   (*collector).addScript,
	"v8.evaluateModule":                  (*collector).addScript,
	"AnimationFrame::Script::Execute":    (*collector).addScript,
}

var workReaders = map[string]func(*collector, *event, *args){
	"TracingStartedInBrowser": (*collector).addStart,
	"EventTiming":             (*collector).addInput,
	"Layout":                  (*collector).addRender,
	"UpdateLayoutTree":        (*collector).addRender,
}

func (c *collector) addCommit(_ *event, a *args) {
	c.addFrame(a.Data.Frame, a.Data.Parent, a.Data.Process)
}

func (c *collector) addMark(e *event, a *args) {
	d, kind := &a.Data, e.Name
	m := mark{
		time: e.TS / 1000, frame: first(d.Frame, d.FrameID, a.Frame), url: first(d.ImageURL, d.DocumentURL), navigation: bounded(d.Navigation),
		node: Node{Process: e.PID, ID: max(d.NodeID, d.DOMNodeID)}, nodeName: bounded(d.NodeName),
		image: d.Type == "image", lazy: d.Loading == "lazy", size: d.Size, score: d.Score, afterInput: d.AfterInput,
	}
	if m.invalid = kind == "largestContentfulPaint::Invalidate"; m.invalid {
		kind = "largestContentfulPaint::Candidate"
	}
	var largest float64
	for _, moved := range d.Moved {
		if size := area(moved.Old) + area(moved.New); moved.ID != 0 && size > largest {
			largest, m.node.ID = size, moved.ID
		}
	}
	if len(c.marks[kind]) < maxMarks {
		c.marks[kind] = append(c.marks[kind], m)
	}
}

func area(rect []float64) float64 {
	if len(rect) != 4 {
		return 0
	}
	return rect[2] * rect[3]
}

func (c *collector) addImage(e *event, a *args) {
	d := &a.Data
	if d.URL == "" || len(c.images) >= maxResources || len(c.firstPaint) >= maxResources {
		return
	}
	url, node := bounded(d.URL), Node{Process: e.PID, ID: d.NodeID}
	if shown := d.Width * d.Height; shown > c.images[url].ShownPixels {
		c.images[url] = Image{FilePixels: d.SrcWidth * d.SrcHeight, ShownPixels: shown, CSS: d.IsCSS, Responsive: d.IsPicture || d.Srcset != ""}
	}
	if old, ok := c.firstPaint[node]; !ok || e.TS/1000 < old.time {
		c.firstPaint[node] = mark{time: e.TS / 1000, url: url}
	}
}

func (c *collector) addRequest(e *event, a *args) {
	d := &a.Data
	if len(c.requests) >= maxResources {
		return
	}
	r, seen := c.requests[d.RequestID]
	if e.Name == "ResourceSendRequest" && (!seen || r.Frame == "") { // a redirect sends again
		r.Frame, r.Preload = bounded(d.Frame), d.Preload
		if d.Initiator.Type == "parser" {
			r.FoundIn = bounded(d.Initiator.URL)
		}
	}
	// A script in the body holds up only what follows it, unless it is so early that Chrome hurries it.
	urgent := d.Priority == "VeryHigh" || d.Priority == "High" && d.ResourceType == "Script"
	r.Blocking = r.Blocking || d.RenderBlocking == "blocking" || d.RenderBlocking == "in_body_parser_blocking" && urgent
	c.requests[bounded(d.RequestID)] = r
}

func (c *collector) addScreenshot(e *event, a *args) {
	c.frameBytes += len(a.Snapshot) + 64
	if c.frameBytes > maxScreenshots {
		c.framesLost = true
	} else if n := len(c.frames); n > 0 && bytes.Equal(c.frames[n-1].JPEG, a.Snapshot) {
		c.frames = append(c.frames, Frame{e.TS / 1000, c.frames[n-1].JPEG})
	} else {
		c.frames = append(c.frames, Frame{e.TS / 1000, a.Snapshot})
	}
}

// addScript keeps a stretch of JavaScript. Modules and promise callbacks name no script themselves:
// for them, an empty span marks where Chrome's animation-frame timing says that one began.
func (c *collector) addScript(e *event, a *args) {
	if url := first(a.Data.URL, a.Script.URL); e.Phase == "X" || url != "" {
		t := c.thread(e)
		t.scripts = append(t.scripts, span{e.TS / 1000, (e.TS + e.Dur) / 1000, unique.Make(url)})
	}
}

func first(options ...string) string {
	for _, s := range options {
		if s != "" {
			return bounded(s)
		}
	}
	return ""
}

// bounded keeps a text of the trace, whose length the page chooses, within maxURL.
func bounded(s string) string { return clip.Bytes(s, maxURL) }
