package lighthouse

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"slowlane/farm"
)

// result is the part of Lighthouse's JSON that the report needs, with what the script saw beside it.
type result struct {
	Version      string           `json:"lighthouseVersion"`
	RequestedURL string           `json:"requestedUrl"`
	FinalURL     string           `json:"finalDisplayedUrl"`
	FetchTime    time.Time        `json:"fetchTime"`
	Warnings     []string         `json:"runWarnings"`
	Audits       map[string]audit `json:"audits"`
	RuntimeError struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	} `json:"runtimeError"`

	observed observed
}

// observed is the script's answer.
type observed struct {
	Error    string    `json:"error"`
	Hung     bool      `json:"hung"`
	Requests []request `json:"requests"`
	LCP      struct {
		Image bool   `json:"image"`
		URL   string `json:"url"`
	} `json:"lcp"`
}

// request is one network record. Times are milliseconds on the trace's clock.
type request struct {
	URL      string  `json:"url"`
	Type     string  `json:"type"`
	MIMEType string  `json:"mime_type"`
	Frame    string  `json:"frame"`
	Status   int     `json:"status"`
	Protocol string  `json:"protocol"`
	Start    float64 `json:"start"`
	Response float64 `json:"response"`
	End      float64 `json:"end"`
	Finished bool    `json:"finished"`
	Bytes    float64 `json:"bytes"`
	Cached   bool    `json:"cached"`
	Error    string  `json:"error"`
}

type audit struct {
	Score   *float64           `json:"score"`
	Mode    string             `json:"scoreDisplayMode"`
	Value   *float64           `json:"numericValue"`
	Error   string             `json:"errorMessage"`
	Savings map[string]float64 `json:"metricSavings"`
	Details details            `json:"details"`
}

// details is the union of the shapes that the audits read here give to their details, and to the rows,
// nodes and nested tables in them.
type details struct {
	Items     []details        `json:"-"`
	Checklist map[string]check `json:"-"`
	SubItems  *details         `json:"subItems"`
	Debug     *details         `json:"debugData"`
	Node      *details         `json:"node"`
	Extra     *details         `json:"extra"`

	Type     string `json:"type"`
	URL      string `json:"url"`
	Text     string `json:"value"`
	Selector string `json:"selector"`
	Path     string `json:"path"`
	Label    string `json:"nodeLabel"`
	Reason   string `json:"reason"`
	Cause    string `json:"cause"`
	Data     string `json:"data"`

	Score        float64 `json:"score"`
	StartTime    float64 `json:"startTime"`
	Duration     float64 `json:"duration"`
	Timing       float64 `json:"timing"`
	WastedMS     float64 `json:"wastedMs"`
	WastedBytes  float64 `json:"wastedBytes"`
	Uncompressed float64 `json:"uncompressedResponseBytes"`
	Origin       float64 `json:"observedTimeOriginTs"`
	TraceEnd     float64 `json:"observedTraceEnd"`
}

type check struct {
	Passed bool `json:"value"`
}

// UnmarshalJSON keeps what fits and skips the rest: other audits use the same keys for other types.
func (d *details) UnmarshalJSON(data []byte) error {
	type plain details
	all := struct {
		*plain
		Items json.RawMessage `json:"items"`
	}{plain: (*plain)(d)}
	_ = json.Unmarshal(data, &all)
	if d.Type == "checklist" {
		_ = json.Unmarshal(all.Items, &d.Checklist)
	} else {
		_ = json.Unmarshal(all.Items, &d.Items)
	}
	return nil
}

// find returns the first part of d, depth first, that match accepts, or an empty one.
func (d *details) find(match func(*details) bool) *details {
	queue := []*details{d}
	for len(queue) > 0 {
		d, queue = queue[0], queue[1:]
		if d == nil {
			continue
		}
		if match(d) {
			return d
		}
		inner := []*details{d.Node}
		for i := range d.Items {
			inner = append(inner, &d.Items[i])
		}
		queue = append(inner, queue...)
	}
	return &details{}
}

// rows returns the items of d, which may be nil.
func (d *details) rows() []details {
	if d == nil {
		return nil
	}
	return d.Items
}

// document returns the last request for the tab's own document.
func (r *result) document() request {
	requests := r.observed.Requests
	for _, req := range slices.Backward(requests) {
		if req.Type == "Document" && req.Frame == requests[0].Frame {
			return req
		}
	}
	return request{URL: r.RequestedURL}
}

// LoadError is a page that Lighthouse would not measure. It unwraps to a *farm.Error in Lighthouse's words.
type LoadError struct {
	// Code is Lighthouse's, such as NO_FCP or PAGE_HUNG.
	Code string
	// URL is the document's address after redirects.
	URL string
	// NetError is Chrome's, such as net::ERR_CONNECTION_REFUSED, if the document's request failed.
	NetError string
	// Status and MIMEType are the document's, if it was answered.
	Status   int
	MIMEType string

	message string
}

func (e *LoadError) Error() string { return fmt.Sprintf("%.400s (%s)", e.message, e.Code) }

func (e *LoadError) Unwrap() error {
	return farm.Errorf(http.StatusBadGateway, farm.CodeLoadFailed, "%s", e.Error()).WithHint("Check that the page loads and paints in a session.")
}

func (r *result) loadError() error {
	if code := r.RuntimeError.Code; code == "" || code == "NO_ERROR" {
		return nil
	}
	doc := r.document()
	return &LoadError{
		Code: r.RuntimeError.Code, URL: doc.URL, NetError: doc.Error, Status: max(doc.Status, 0), MIMEType: doc.MIMEType,
		message: r.RuntimeError.Message,
	}
}
