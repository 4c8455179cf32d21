package observe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
	"slowlane/farm"
	"slowlane/internal/clip"
)

// What a lease keeps of its console and of its errors.
const (
	maxLogs      = 5000
	maxErrors    = 1000
	maxLogsBytes = 4 << 20
	maxLogChars  = 2000
)

// journal holds the console, and the errors apart, so that a flood of
// messages does not push them out.
type journal struct {
	mu           sync.Mutex
	last         int // the last id given out
	logs, errors ring[farm.LogEntry]
}

func (j *journal) init() {
	j.logs = ring[farm.LogEntry]{maxItems: maxLogs, maxBytes: maxLogsBytes}
	j.errors = ring[farm.LogEntry]{maxItems: maxErrors, maxBytes: maxLogsBytes}
}

func (j *journal) position() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.last
}

// next gives an id to an event that is kept elsewhere.
func (j *journal) next() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.last++
	return j.last
}

func (j *journal) read(buffer *ring[farm.LogEntry]) (entries []farm.LogEntry, dropped int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(buffer.items), buffer.dropped
}

func (j *journal) add(e farm.LogEntry) {
	e.Time, e.Text = time.Now().UTC().Truncate(time.Millisecond), clip.JSON(e.Text, maxLogChars)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.last++
	e.ID = j.last
	appendEntry(&j.logs, e)
	if e.Level == "error" {
		appendEntry(&j.errors, e)
	}
}

// appendEntry folds a repeat into the entry before it, which takes its id.
func appendEntry(buffer *ring[farm.LogEntry], e farm.LogEntry) {
	if n := len(buffer.items); n > 0 {
		last := &buffer.items[n-1]
		if last.Text == e.Text && last.At == e.At && last.Level == e.Level && last.Source == e.Source && last.TabID == e.TabID {
			e.Count = max(last.Count, 1) + 1
			*last = e
			return
		}
	}
	buffer.add(e, 128+len(e.Text)+len(e.At))
}

func (j *journal) attach(t *chrome.Target) {
	messages := 0
	add := func(e farm.LogEntry) {
		e.TabID = t.TabID
		j.add(e)
		// Chrome holds every logged object for us, which would leak the page's heap.
		messages++
		if messages%200 == 0 {
			chrome.Send(t, runtime.ReleaseObjectGroup, runtime.ReleaseObjectGroupParams{ObjectGroup: "console"})
		}
	}
	chrome.On(t.Session, runtime.ConsoleAPICalled, func(e runtime.EventConsoleAPICalled) {
		if e.Type == runtime.ConsoleAPICalledTypeEndGroup {
			return
		}
		frame, text := topFrame(e.StackTrace), formatConsole(e.Args)
		if e.Type == runtime.ConsoleAPICalledTypeAssert {
			text = "Assertion failed: " + text
		}
		add(farm.LogEntry{Source: "console", Level: level(string(e.Type)), Text: text, At: location(frame.URL, frame.LineNumber), Column: int(frame.ColumnNumber) + 1})
	})
	chrome.On(t.Session, runtime.ExceptionThrown, func(e runtime.EventExceptionThrown) {
		d := e.ExceptionDetails
		text, at := d.Text, location(cmp.Or(d.URL, topFrame(d.StackTrace).URL), d.LineNumber)
		if d.Exception != nil {
			if !strings.Contains(text, ":") { // else Chrome has put the message there
				text += " " + formatValue(d.Exception)
			} else if _, stack, ok := strings.Cut(d.Exception.Description, "\n    at "); ok {
				text += "\n    at " + stack
			}
		}
		if strings.Contains(text, "\n    at ") {
			at = ""
		}
		add(farm.LogEntry{Source: "exception", Level: "error", Text: text, At: at, Column: int(d.ColumnNumber) + 1})
	})
	chrome.On(t.Session, log.EntryAdded, func(e log.EventEntryAdded) {
		// The recorder and a worker's own session report these, in more detail.
		if m := e.Entry; m.Source != log.EntrySourceNetwork && m.Source != log.EntrySourceWorker {
			add(farm.LogEntry{Source: "browser", Level: level(string(m.Level)), Text: m.Text, At: location(m.URL, m.LineNumber)})
		}
	})
	if t.HasDOM() { // a service worker that stops when idle reports a crash too
		chrome.On(t.Session, inspector.TargetCrashed, func(inspector.EventTargetCrashed) {
			add(farm.LogEntry{Source: "browser", Level: "error", Text: "The " + t.Type + " crashed", At: clip.JSON(t.URL(), 300)})
		})
	}
	t.Send(runtime.CommandEnable, nil)
	// Chrome would walk 200 frames for each message and each error that is made.
	chrome.Send(t, runtime.SetMaxCallStackSizeToCapture, runtime.SetMaxCallStackSizeToCaptureParams{Size: 10})
	t.Send(log.CommandEnable, nil)
}

func (j *journal) requestFailed(q *Request, outcome string) {
	if !strings.HasSuffix(q.URL, "/favicon.ico") {
		text := fmt.Sprintf("%s %s: %s", q.Method, clip.JSON(q.URL, 200), outcome)
		j.add(farm.LogEntry{TabID: q.TabID, Source: "network", Level: "error", Text: text})
	}
}

func level(chromes string) string {
	switch chromes {
	case "debug", "info", "warning", "error":
		return chromes
	case "verbose":
		return "debug"
	case "assert":
		return "error"
	}
	return "log"
}

func location(url string, lineFromZero int64) string {
	if url == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", clip.JSON(url, 300), lineFromZero+1)
}
