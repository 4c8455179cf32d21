package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/network"

	"slowlane/browser/sourcemap"
	"slowlane/farm"
	"slowlane/internal/clip"
)

// cutURL is the length near which V8 cuts the address of a script in a profile.
const cutURL = 1000

// IsScript reports whether r brought the script that V8 knows by an address.
func (r *Request) IsScript(address string) bool {
	address, _, _ = strings.Cut(address, "#")
	isCode := r.Type == network.ResourceTypeScript || strings.HasSuffix(r.MimeType, "javascript")
	return isCode && (r.URL == address || len(address) >= cutURL && strings.HasPrefix(r.URL, address))
}

// MapHeader is the address of the source map that r's response names in a header, if any.
func (r *Request) MapHeader() string {
	return cmp.Or(r.ResponseHeaders.Get("SourceMap"), r.ResponseHeaders.Get("X-SourceMap"))
}

// Script finds the last script that V8 may know by an address.
func (r *Recorder) Script(address string) (sourcemap.Served, bool) {
	requests, _ := r.Requests()
	for _, q := range slices.Backward(requests) {
		if q.IsScript(address) {
			body := func(ctx context.Context) ([]byte, error) { return r.Body(ctx, q.ID) }
			return sourcemap.Served{ID: q.ID, URL: q.URL, MapHeader: q.MapHeader(), Body: body}, true
		}
	}
	return sourcemap.Served{}, false
}

// How long an answer waits for source maps: one that lists errors, and one that only mentions them.
const translateWithin, translateLinesWithin = 10 * time.Second, 2 * time.Second

func inOriginalNames(e farm.LogEntry, translate func(string) string) farm.LogEntry {
	e.Text = translate(e.Text)
	if at := fmt.Sprint(e.At, ":", e.Column); e.Column > 0 && translate(at) != at {
		e.At = translate(at)
	}
	return e
}

// errorLine is an error's first line, and where it was thrown if a source map says.
func errorLine(text string, translate func(string) string) string {
	first, _, _ := strings.Cut(text, "\n")
	_, stack, _ := strings.Cut(text, "\n    at ")
	top, _, _ := strings.Cut("at "+stack, "\n")
	if original := translate(top); original != top {
		return clip.JSON(first, 110) + " " + clip.JSON(original, 190)
	}
	return clip.JSON(first, 300)
}
