package replay

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// These are the parts of HAR 1.2 that a recording needs, with the additions of Chrome, of Playwright and of our own.

type harLog struct {
	Version string `json:"version"`
	Creator struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	} `json:"creator"`
	Ours    *harExtras `json:"_slowlane,omitempty"`
	Entries []harEntry `json:"entries,omitzero"`
}

type harExtras struct {
	Format      int       `json:"v"`
	Page        string    `json:"page"`
	StartedAt   time.Time `json:"started_at"`
	Unreachable []string  `json:"unreachable,omitempty"`
	Uncaught    int       `json:"uncaught,omitempty"`
	Redacted    bool      `json:"redacted"`
}

type harEntry struct {
	Started  time.Time   `json:"startedDateTime"`
	Time     float64     `json:"time"`
	Request  harRequest  `json:"request"`
	Response harResponse `json:"response"`
	Cache    struct{}    `json:"cache"`
	Timings  struct {
		Send    float64 `json:"send"`
		Wait    float64 `json:"wait"`
		Receive float64 `json:"receive"`
	} `json:"timings"`
	Messages []harMessage `json:"_webSocketMessages,omitempty"`
	Ours     Extras       `json:"_slowlane,omitzero"`
}

type harRequest struct {
	Method      string      `json:"method"`
	URL         string      `json:"url"`
	HTTPVersion string      `json:"httpVersion"`
	Headers     []harPair   `json:"headers"`
	QueryString []harPair   `json:"queryString"`
	Cookies     []struct{}  `json:"cookies"`
	PostData    *harContent `json:"postData,omitempty"`
	HeadersSize int         `json:"headersSize"`
	BodySize    int         `json:"bodySize"`
}

type harResponse struct {
	Status      int        `json:"status"`
	StatusText  string     `json:"statusText"`
	HTTPVersion string     `json:"httpVersion"`
	Headers     []harPair  `json:"headers"`
	Cookies     []struct{} `json:"cookies"`
	Content     harContent `json:"content"`
	RedirectURL string     `json:"redirectURL"`
	HeadersSize int        `json:"headersSize"`
	BodySize    int        `json:"bodySize"`
	// TransferSize counts the headers too.
	TransferSize int    `json:"_transferSize,omitempty"`
	Error        string `json:"_error,omitempty"`
	FailureText  string `json:"_failureText,omitempty"`
}

type harContent struct {
	Size     int    `json:"size"`
	MimeType string `json:"mimeType"`
	Text     string `json:"text,omitempty"`
	Encoding string `json:"encoding,omitempty"`
}

type harMessage struct {
	Type string `json:"type"` // send or receive
	// Time is in Unix seconds.
	Time   float64 `json:"time"`
	Opcode int     `json:"opcode"` // 1 for text, and 2 for bytes in base64
	Data   string  `json:"data"`
}

type harPair struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// headerOf leaves out what HTTP does not allow, such as HTTP/2's :path. Playwright joins repeated headers with line breaks.
func headerOf(pairs []harPair) http.Header {
	h := http.Header{}
	for _, pair := range pairs {
		for value := range strings.SplitSeq(pair.Value, "\n") {
			if httpguts.ValidHeaderFieldName(pair.Name) && httpguts.ValidHeaderFieldValue(value) {
				h.Add(pair.Name, value)
			}
		}
	}
	return h
}

func pairsOf(h map[string][]string, show func(name, value string) string) []harPair {
	pairs := []harPair{}
	for _, name := range slices.Sorted(maps.Keys(h)) {
		for _, value := range h[name] {
			pairs = append(pairs, harPair{name, show(name, value)})
		}
	}
	return pairs
}
