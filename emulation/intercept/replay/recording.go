// Package replay keeps what sites answered a page, and answers it so again.
//
//	site --> Recorder --> Recording <--> HAR
//	                          |
//	                          +--> Player --> the browser
//
// Both are http.RoundTrippers at the far end of package intercept, so a recording has bodies as they were
// sent, and the server's time without the slow link's.
package replay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"slowlane/emulation/intercept/coding"
	"slowlane/farm"
	"slowlane/internal/weburl"
)

// Format is the version of Recording's stored form, and of what a HAR of ours adds to the standard.
const Format = 1

// Limits of a recording.
const (
	// MaxBytes bounds its addresses, headers and bodies together, as they were sent.
	MaxBytes   = 48 << 20
	MaxEntries = 5000
	// maxPosted is how much is kept of a request's body, and maxMedia of a video or a sound.
	maxPosted = 1 << 20
	maxMedia  = 4 << 20
)

// ErrTooLarge refuses a recording above its limits.
var ErrTooLarge = farm.Errorf(http.StatusUnprocessableEntity, farm.CodeRecordingTooLarge, "a recording holds at most %d requests and %d MiB", MaxEntries, MaxBytes>>20).
	WithHint("Record fewer steps, or block what is large with a rule.")

// The values of Entry.Protocol.
const HTTP1, HTTP2 = "http/1.1", "h2"

// Recording is what a page asked for and was answered. It does not change once it is made.
type Recording struct {
	Format int `json:"v"`
	// Page is the address that was opened.
	Page      string    `json:"page"`
	StartedAt time.Time `json:"started_at"`
	// Entries are in the order of their requests.
	Entries []*Entry `json:"entries"`
	// Unreachable lists the host:port to which no connection could be made.
	Unreachable []string `json:"unreachable,omitempty"`
	// Uncaught counts the page's uncaught errors while it was recorded, where that is known.
	Uncaught int `json:"uncaught,omitempty"`
	// Secrets are values that its caller sent, which an export hides wherever they stand.
	Secrets []string `json:"secrets,omitempty"`
}

// Entry is one request and its answer.
type Entry struct {
	StartMS       float64     `json:"start_ms"`
	Method        string      `json:"method"`
	URL           string      `json:"url"`
	RequestHeader http.Header `json:"request_header,omitempty"`
	Posted        []byte      `json:"posted,omitempty"`

	// Status is 0 if no answer came. The request then Failed, or was still waiting.
	Status   int         `json:"status,omitempty"`
	Failed   bool        `json:"failed,omitempty"`
	Protocol string      `json:"protocol,omitempty"`
	Header   http.Header `json:"header,omitempty"`
	// Body is in its Content-Encoding.
	Body []byte `json:"body,omitempty"`
	// WaitMS is the time from the request to the answer's header.
	WaitMS float64 `json:"wait_ms"`
	Extras
	Messages []Message `json:"messages,omitempty"`
}

// Extras are the parts of an Entry for which HAR has no field.
type Extras struct {
	TLSVersion uint16 `json:"tls_version,omitempty"`
	// Hints are the Link headers of a 103 that came after HintsMS.
	Hints   []string `json:"hints,omitempty"`
	HintsMS float64  `json:"hints_ms,omitempty"`
	Pauses  []Pause  `json:"pauses,omitempty"`
	// Open says that the body had not ended.
	Open bool `json:"open,omitempty"`
	// Masked says that an export has changed the body.
	Masked bool `json:"masked,omitempty"`
}

// Pause says that the server kept a body waiting at an offset, until a time after the header.
type Pause struct {
	Offset  int     `json:"offset"`
	UntilMS float64 `json:"until_ms"`
}

// Message is one of a WebSocket's.
type Message struct {
	// AtMS counts from the handshake.
	AtMS   float64 `json:"at_ms"`
	Sent   bool    `json:"sent,omitempty"` // by the page
	Binary bool    `json:"binary,omitempty"`
	Data   []byte  `json:"data"`
}

// Open reads a stored recording. In each further layer, entries take the place of those for the same request.
// It returns nil for no layers.
func Open(layers ...json.RawMessage) (whole *Recording, err error) {
	for _, data := range layers {
		layer := &Recording{}
		if err := json.Unmarshal(data, layer); err != nil {
			return nil, fmt.Errorf("a stored recording is damaged: %w", err)
		}
		if layer.Format > Format {
			return nil, errNewer(layer.Format)
		}
		if whole == nil {
			whole = layer
			continue
		}
		whole.Entries = append(slices.DeleteFunc(whole.Entries, func(e *Entry) bool { return slices.ContainsFunc(layer.Entries, e.asksAs) }), layer.Entries...)
	}
	return whole, nil
}

func errNewer(format int) error {
	return farm.Errorf(http.StatusConflict, farm.CodeNewerFormat, "the recording has format %d, and this Slowlane reads format %d", format, Format).WithHint("Upgrade Slowlane.")
}

func (e *Entry) asksAs(other *Entry) bool {
	return e.Method == other.Method && e.URL == other.URL && bytes.Equal(e.Posted, other.Posted)
}

// Origins lists those that gave a page or a redirect: where a load on this recording may start.
func (r *Recording) Origins() (origins []string) {
	for _, e := range r.Entries {
		if o := weburl.Origin(e.URL); (e.IsHTML() || e.Header.Get("Location") != "") && !slices.Contains(origins, o) {
			origins = append(origins, o)
		}
	}
	return origins
}

// Type is the answer's media type, such as text/css.
func (e *Entry) Type() string {
	kind, _, _ := mime.ParseMediaType(e.Header.Get("Content-Type")) // a bad parameter leaves the type
	return kind
}

// IsHTML reports whether the answer is a page.
func (e *Entry) IsHTML() bool { return strings.Contains(e.Type(), "html") }

// Content returns the answer's body, unpacked.
func (e *Entry) Content() ([]byte, error) {
	format, err := coding.Named(e.Header.Get("Content-Encoding"))
	if err != nil {
		return nil, err
	}
	return format.Unpack(e.Body)
}

// WithContent returns a copy whose answer has another content, packed as the server packed its own.
func (e *Entry) WithContent(content []byte) (*Entry, error) {
	own, err := e.Content()
	if err != nil {
		return nil, err
	}
	format, _ := coding.Named(e.Header.Get("Content-Encoding")) // Content has read it
	format, _ = format.Fit(own, len(e.Body))
	return e.WithBody(format.Pack(content)), nil
}

// WithBody returns a copy whose answer has these bytes. Its pauses keep their share of the body.
func (e *Entry) WithBody(body []byte) *Entry {
	c := *e
	c.Body, c.Header, c.Pauses = body, e.Header.Clone(), slices.Clone(e.Pauses)
	for i := range c.Pauses {
		c.Pauses[i].Offset = c.Pauses[i].Offset * len(body) / max(len(e.Body), 1)
	}
	if c.Header.Get("Content-Length") != "" && !c.Open {
		c.Header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	return &c
}

// size is what an entry counts towards MaxBytes.
func (e *Entry) size() int {
	n := len(e.URL) + len(e.Posted) + len(e.Body) + sizeOf(e.RequestHeader) + sizeOf(e.Header) + markBytes*len(e.Pauses)
	for _, m := range e.Messages {
		n += markBytes + len(m.Data)
	}
	return n
}

// markBytes is what a pause or a message counts for beside its data.
const markBytes = 50

func sizeOf(h http.Header) (n int) {
	for name, values := range h {
		n += len(name) + len(strings.Join(values, ""))
	}
	return n
}

// addressOf is the whole URL of a request on its way to a site, as the browser wrote it.
func addressOf(r *http.Request) string {
	return weburl.OriginOf(r.URL) + r.URL.RequestURI()
}

func millisSince(t time.Time) float64 { return farm.Round(time.Since(t).Seconds()*1000, 1) }
