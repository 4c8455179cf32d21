// Package trace reads a Chrome trace as a stream. Of a page load it computes the metrics, by Lighthouse's
// definitions; of any stretch of time, the work that the tab did. All times are milliseconds.
package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"slowlane/internal/redact"
)

// Screenshots is the category of a load's filmstrip.
const Screenshots = "disabled-by-default-devtools.screenshot"

var (
	// WorkOnly are the trace categories of the main thread's tasks.
	WorkOnly = []string{"devtools.timeline", "v8.execute", "disabled-by-default-devtools.timeline"}
	// Categories are those that Read needs, and DevTools draws a load from.
	Categories = append([]string{"loading", "blink.user_timing", Screenshots}, WorkOnly...)
)

// Limits on a trace. What lies beyond either is left out, and the Page says so.
const (
	MaxSize  = 256 << 20
	maxEvent = 16 << 20
)

var errTooLarge = errors.New("the trace is too large")

// lenient accepts what Chrome copies into a trace from pages.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Options say what to read from a trace.
type Options struct {
	// Frame is the id of the page's main frame.
	Frame string
	// Document, if set, is the id of the request for the page's document, and Requested is when that was
	// first made. A renderer that is launched for a page may begin to trace only after it has taken the
	// document; the navigation then counts from Requested.
	Document  string
	Requested float64
	// FirstRequested, if set, is when the first of the documents that led to it was asked for.
	FirstRequested float64
	// Copy, if set, gets the trace without its secrets, of which Secrets may know more.
	Copy    *File
	Secrets *redact.Redactor
}

// Read parses a trace in Chrome's JSON format. It holds one event at a time, and keeps only what the
// metrics need.
func Read(r io.Reader, o Options) (*Page, error) {
	c := newCollector()
	truncated, err := scan(r, o, c.add)
	if err != nil {
		return nil, err
	}
	page, err := c.page(o)
	if err != nil {
		return nil, err
	}
	page.Truncated = truncated
	return page, nil
}

// Redact only writes the copy that o asks for.
func Redact(r io.Reader, o Options) error {
	_, err := scan(r, o, func([]byte) {})
	return err
}

func scan(r io.Reader, o Options, visit func(event []byte)) (truncated bool, err error) {
	in := &boundedReader{r: r}
	dec := jsontext.NewDecoder(in, lenient)
	if err := seekEvents(dec); err != nil {
		return false, fmt.Errorf("reading the trace: %w", err)
	}
	for dec.PeekKind() != ']' {
		raw, err := dec.ReadValue()
		if truncated = errors.Is(err, errTooLarge); truncated {
			break
		} else if err != nil {
			return false, fmt.Errorf("reading the trace: %w", err)
		}
		in.sinceEvent = 0
		visit(raw)
		if o.Copy != nil {
			o.Copy.add(o.redact(raw))
		}
	}
	return truncated, nil
}

// seekEvents moves dec to just inside the list of events.
func seekEvents(dec *jsontext.Decoder) error {
	token, err := dec.ReadToken()
	if err == nil && token.Kind() == '{' {
		for token, err = dec.ReadToken(); err == nil && token.Kind() == '"' && token.String() != "traceEvents"; {
			if err = dec.SkipValue(); err == nil {
				token, err = dec.ReadToken()
			}
		}
		if err == nil && token.Kind() == '"' {
			token, err = dec.ReadToken()
		}
	}
	if err == nil && token.Kind() != '[' {
		return errors.New("it has no list of events")
	}
	return err
}

// boundedReader fails once the whole trace, or one event, is too large.
type boundedReader struct {
	r                 io.Reader
	total, sinceEvent int
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if b.total >= MaxSize || b.sinceEvent >= maxEvent {
		return 0, errTooLarge
	}
	n, err := b.r.Read(p)
	b.total += n
	b.sinceEvent += n
	return n, err
}

// redact takes the secrets out of an event. Most events are passed on unread.
func (o Options) redact(event []byte) []byte {
	mayHoldText := bytes.ContainsAny(event, "/=@") || bytes.Contains(event, []byte("blink.user_timing")) || bytes.Contains(event, []byte(`"message"`)) ||
		bytes.Contains(event, []byte(`eaders":`))
	if !mayHoldText || bytes.Contains(event, []byte(`"name":"Screenshot"`)) {
		return event
	}
	return o.Secrets.JSON(o.redactHeaders(event))
}

// redactHeaders blanks the values of secret headers, which events list as {"name", "value"} pairs.
func (o Options) redactHeaders(event []byte) []byte {
	if !bytes.Contains(event, []byte(`eaders":`)) {
		return event
	}
	var tree any
	if json.Unmarshal(event, &tree, lenient) != nil {
		return []byte("{}")
	}
	if !o.blank(tree) {
		return event
	}
	redacted, err := json.Marshal(tree, lenient)
	if err != nil {
		return []byte("{}")
	}
	return redacted
}

func (o Options) blank(node any) (changed bool) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			changed = o.blank(child) || changed
		}
	case map[string]any:
		name, _ := node["name"].(string)
		value, isPair := node["value"].(string)
		if isPair && o.Secrets.IsSecret(name, value) {
			node["value"] = redact.Mask
			return true
		}
		for _, child := range node {
			changed = o.blank(child) || changed
		}
	}
	return changed
}
