package farm

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"slowlane/emulation"
)

// The size of a reply to observe, in characters of JSON.
const (
	DefaultReplyChars = 12_000
	MinReplyChars     = 1_000
	MaxReplyChars     = 40_000
)

// MaxImageSide is the longest side of a screenshot, in pixels. Models shrink or
// refuse larger images.
const MaxImageSide = 1568

// ObserveRequest asks for one kind of observation.
type ObserveRequest struct {
	What string `json:"what" enum:"snapshot,text,screenshot,pdf,tabs,logs,errors,network_waterfall,network_body,har,vitals,performance,storage,actions,downloads" doc:"What to observe"`
	ObserveOptions
}

// ObserveOptions narrow an observation. Each applies to some kinds only.
type ObserveOptions struct {
	TabID    int    `json:"tab_id,omitempty" doc:"Default: the current tab, or all tabs for logs, errors, the waterfall and the HAR"`
	Target   string `json:"target,omitempty" doc:"A ref or CSS selector; for network_waterfall and network_body, a request id such as r12"`
	Query    string `json:"query,omitempty" doc:"Keep only what contains this text, in any case"`
	Cursor   string `json:"cursor,omitempty" doc:"From the previous reply, to get its next page"`
	After    int    `json:"after,omitempty" doc:"Only log entries, requests or actions with a higher number"`
	MaxChars int    `json:"max_chars,omitempty" doc:"The size of the reply, 1000 to 40000; the default is 12000"`
	FullPage bool   `json:"full_page,omitempty" doc:"Take the screenshot of the whole page"`
	Labels   bool   `json:"labels,omitempty" doc:"Draw the refs of the controls on the screenshot, and list where they are"`
	Format   string `json:"format,omitempty" enum:"png,jpeg" doc:"The screenshot's format; the default is png, or jpeg if that would pass 3 MiB"`
	Bodies   bool   `json:"bodies,omitempty" doc:"Put response bodies into the HAR"`
	Secrets  bool   `json:"secrets,omitempty" doc:"Show cookies, credentials, tokens and passwords"`
}

// observeOptions lists the kinds of observation and the options that each reads.
// All take max_chars and cursor.
var observeOptions = map[string]string{
	"snapshot":          "tab_id target query",
	"text":              "tab_id target query",
	"screenshot":        "tab_id target full_page labels format",
	"pdf":               "tab_id",
	"tabs":              "tab_id query secrets",
	"logs":              "tab_id query after secrets",
	"errors":            "tab_id query after secrets",
	"network_waterfall": "tab_id target query after secrets",
	"network_body":      "tab_id target query secrets",
	"har":               "tab_id query after bodies secrets",
	"vitals":            "tab_id",
	"performance":       "tab_id",
	"storage":           "tab_id query secrets",
	"actions":           "tab_id query after",
	"downloads":         "tab_id query secrets",
}

// Check refuses a request that cannot be served as written.
func (r ObserveRequest) Check() error {
	takes, known := observeOptions[r.What]
	switch {
	case !known:
		return Invalid("%.40q is not something to observe", r.What).WithHint("%s", Suggest(r.What, ObserveKinds()))
	case r.MaxChars != 0 && (r.MaxChars < MinReplyChars || r.MaxChars > MaxReplyChars):
		return Invalid("max_chars is %d", r.MaxChars).WithHint("Give %d to %d, and follow the cursor for more.", MinReplyChars, MaxReplyChars)
	case r.TabID < 0 || r.After < 0:
		return Invalid("tab_id and after cannot be negative").WithHint("Tabs, log entries and requests are numbered from 1.")
	case len(r.Target) > 2000 || len(r.Query) > 2000:
		return Invalid("target or query is too long").WithHint("Each may have 2000 characters.")
	case !slices.Contains([]string{"", "png", "jpeg"}, r.Format):
		return Invalid("format is %.40q", r.Format).WithHint("Give png or jpeg.")
	case r.FullPage && r.Target != "":
		return Invalid("full_page and target exclude each other").WithHint("Leave one out.")
	case r.Labels && (r.FullPage || r.Target != ""):
		return Invalid("labels are drawn only on a screenshot of the viewport").WithHint("Leave out full_page and target, and scroll to what you want to see.")
	case r.What == "network_body" && r.Target+r.Query+r.Cursor == "":
		return Invalid("network_body needs a request").WithHint("Give its id from network_waterfall as target, or a part of its URL as query.")
	}
	// An option that is ignored would make a wrong reply look right.
	for _, option := range []struct {
		name  string
		given bool
	}{{"target", r.Target != ""}, {"query", r.Query != ""}, {"after", r.After != 0}, {"full_page", r.FullPage}, {"labels", r.Labels}, {"bodies", r.Bodies}} {
		if option.given && !slices.Contains(strings.Fields(takes), option.name) {
			return Invalid("%s does not apply to %s", option.name, r.What).WithHint("%s takes: %s.", r.What, strings.ReplaceAll(takes, " ", ", "))
		}
	}
	return nil
}

// ObserveKinds lists the values of ObserveRequest.What.
func ObserveKinds() []string { return Fields(reflect.TypeFor[ObserveRequest]())[0].Enum }

// Observation is one page of a reply to observe. Which fields are set depends
// on what was asked for.
type Observation struct {
	Text   string `json:"text" doc:"The snapshot, the page's text, a response body, or one request's headers"`
	Cursor string `json:"cursor" doc:"Pass it back for the next page; empty on the last"`

	Tabs        []TabInfo        `json:"tabs,omitzero"`
	Logs        []LogEntry       `json:"logs,omitzero"`
	Errors      []LogEntry       `json:"errors,omitzero"`
	Requests    []NetworkRequest `json:"requests,omitzero"`
	Storage     []StorageItem    `json:"storage,omitzero"`
	Actions     []Action         `json:"actions,omitzero"`
	Downloads   []Download       `json:"downloads,omitzero"`
	Vitals      *Vitals          `json:"vitals,omitempty"`
	Performance *Performance     `json:"performance,omitempty"`
	Image       *Image           `json:"image,omitempty"`
	Artifact    *Artifact        `json:"artifact,omitempty" doc:"The HAR, the PDF, or a body that is not text"`

	Total      int               `json:"total,omitempty" doc:"Entries over all pages of this reply, or in the HAR"`
	Dropped    int               `json:"dropped,omitempty" doc:"Older entries that the session no longer keeps"`
	Conditions *emulation.Report `json:"conditions,omitempty" doc:"With timings: the conditions in force"`
	Fidelity   *Fidelity         `json:"fidelity,omitempty" doc:"With timings: whether the browser had the CPU it was due"`
	Warning    string            `json:"warning,omitempty"`
}

// TabInfo is an open tab.
type TabInfo struct {
	ID       int    `json:"tab_id"`
	URL      string `json:"url"`
	Title    string `json:"title"`
	Current  bool   `json:"current,omitempty" doc:"Calls without tab_id act on it"`
	OpenerID int    `json:"opener_tab_id,omitempty"`
	Blocked  string `json:"blocked,omitempty" doc:"Why the tab cannot be used now: an open dialog or a crash"`
}

// LogEntry is a console message, an uncaught exception or a failure.
type LogEntry struct {
	ID     int       `json:"id" doc:"Rises with time; pass it as after"`
	Time   time.Time `json:"time"`
	TabID  int       `json:"tab_id,omitempty" doc:"Absent for shared and service workers"`
	Level  string    `json:"level" enum:"debug,log,info,warning,error"`
	Source string    `json:"source" enum:"console,exception,network,browser"`
	Text   string    `json:"text"`
	At     string    `json:"at,omitempty" doc:"URL and line, or with a source map the original file, line and column"`
	// Column goes with At, from 1. It is known only within the lease agent.
	Column int `json:"-"`
	Count  int `json:"count,omitempty" doc:"How often it came in a row, if more than once"`
}

// NetworkRequest is a row of the waterfall. Each hop of a redirect has its own.
type NetworkRequest struct {
	ID         string   `json:"id" doc:"Such as r12; the target for its headers or its body"`
	TabID      int      `json:"tab_id,omitempty"`
	Source     string   `json:"source,omitempty" enum:"iframe,worker,shared_worker,service_worker" doc:"Absent for the tab's own process"`
	Method     string   `json:"method"`
	URL        string   `json:"url"`
	Type       string   `json:"type"`
	Status     int      `json:"status,omitempty" doc:"Absent until a response arrives"`
	StartMS    float64  `json:"start_ms" doc:"From the start of the tab's latest navigation before it"`
	TTFBMS     *float64 `json:"ttfb_ms,omitempty" doc:"From the request's start to its response headers"`
	DurationMS *float64 `json:"duration_ms" doc:"Null while in flight"`
	Bytes      int64    `json:"transfer_bytes"`
	Cache      string   `json:"cache,omitempty" enum:"memory,disk,prefetch,service_worker"`
	Error      string   `json:"error,omitempty"`
}

// StorageItem is a cookie, an entry of web storage, or an IndexedDB store.
type StorageItem struct {
	Area   string `json:"area" enum:"cookie,local,session,indexeddb"`
	Scope  string `json:"scope" doc:"The origin, or a cookie's domain and path"`
	Name   string `json:"name"`
	Value  string `json:"value" doc:"For an IndexedDB store, the number of its records"`
	Detail string `json:"detail,omitempty" doc:"A cookie's attributes"`
}

// Download is a file that a page saved.
type Download struct {
	Name        string `json:"name"`
	URL         string `json:"url"`
	State       string `json:"state" enum:"in_progress,completed,canceled,failed"`
	Bytes       int64  `json:"bytes"`
	ArtifactID  string `json:"artifact_id,omitempty" doc:"For GET /v1/artifacts/{id}, once completed"`
	ArtifactURL string `json:"artifact_url,omitempty"`
	Error       string `json:"error,omitempty"`
}

// Image is a screenshot.
type Image struct {
	ContentType string  `json:"content_type"`
	Width       int     `json:"width_px"`
	Height      int     `json:"height_px"`
	Scale       float64 `json:"scale" doc:"Its pixels for one CSS pixel. A pixel's place divided by this is a position from the corner that origin names"`
	Origin      string  `json:"origin" enum:"viewport,target,page" doc:"A step's at counts from the viewport or a target"`
	Top         float64 `json:"top,omitempty" doc:"For a later part of a tall image: the CSS pixels to add to y"`
	Labels      []Label `json:"labels,omitempty"`
	Data        []byte  `json:"data"`
}

// Label is a control on a screenshot, and its box in the viewport in CSS pixels.
type Label struct {
	Ref     string  `json:"ref"`
	Element string  `json:"element" doc:"Its role and name"`
	X       float64 `json:"x"`
	Y       float64 `json:"y"`
	Width   float64 `json:"width"`
	Height  float64 `json:"height"`
}

// Vitals are the web vitals of a tab's top document so far.
type Vitals struct {
	URL   string `json:"url"`
	TabID int    `json:"tab_id"`
	TTFB  Vital  `json:"ttfb"`
	FCP   Vital  `json:"fcp"`
	LCP   Vital  `json:"lcp"`
	CLS   Vital  `json:"cls"`
	INP   Vital  `json:"inp"`
}

// Vital is one web vital.
type Vital struct {
	Value          *float64 `json:"value" doc:"Null when there is none; reason says why"`
	Unit           string   `json:"unit" enum:"ms,unitless"`
	Rating         string   `json:"rating,omitempty" enum:"good,needs-improvement,poor"`
	Reason         string   `json:"reason,omitempty"`
	Element        string   `json:"element_selector,omitempty" doc:"What was painted (lcp), moved most (cls) or was acted on (inp)"`
	ElementURL     string   `json:"element_url,omitempty"`
	ElementContent string   `json:"element_content,omitempty"`
}

// Performance is what a tab's top document has cost so far.
type Performance struct {
	URL                string             `json:"url"`
	TabID              int                `json:"tab_id"`
	DOMContentLoadedMS *float64           `json:"dom_content_loaded_ms" doc:"Null until it happens"`
	LoadMS             *float64           `json:"load_ms" doc:"Null until it happens"`
	LongTaskCount      int                `json:"long_task_count" doc:"Tasks of 50 ms or more"`
	BlockingMS         float64            `json:"blocking_ms" doc:"The sum of their time beyond 50 ms"`
	LongTasks          []LongTask         `json:"long_tasks" doc:"The ten longest"`
	Metrics            map[string]float64 `json:"metrics" doc:"Chrome's counters; nodes, listeners and the heap count the tab's whole process"`
}

// LongTask is a task that held the main thread.
type LongTask struct {
	StartMS    float64 `json:"start_ms"`
	DurationMS float64 `json:"duration_ms"`
	Script     string  `json:"script,omitempty" doc:"The script that ran longest in it, where Chrome says"`
}

// SecretsPrefix begins the name of an artifact that was asked for with secrets, so that whoever saves or
// finds the file knows to keep it private.
const SecretsPrefix = "with-secrets-"

// SeesMore reports whether r asks for what a view-only link may not see.
func (r ObserveRequest) SeesMore() bool { return r.Secrets || r.FullPage || r.Target != "" }

// ViewersCursor begins the cursor of a waterfall that a view-only link may continue.
const ViewersCursor = "v"
