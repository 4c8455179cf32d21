package intercept

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"slowlane/emulation/intercept/coding"
	"slowlane/farm"
)

// Limits on the bodies that replace holds, unpacked.
const (
	maxBodyBytes = coding.MaxBytes
	maxHeldBytes = 128 << 20
)

// ruleError is a rule that could not be followed. Its request fails, as the page must not pass for an edited one.
type ruleError struct{ failure *farm.Error }

func (e *ruleError) Error() string { return e.failure.Message }

var errTooLarge = fmt.Errorf("its body is over %d MiB, or those that are being edited are over %d MiB together", maxBodyBytes>>20, maxHeldBytes>>20)

// edit applies the matching replace and set_headers rules to a response.
func (x *exchange) edit(resp *http.Response) error {
	for _, r := range x.editors {
		r.count(func(h *farm.RuleHits) { h.Hits++ })
	}
	replacers := slices.DeleteFunc(slices.Clone(x.editors), func(r *rule) bool { return len(r.Replace) == 0 })
	if len(replacers) > 0 && isWholeText(resp) {
		err := x.replace(resp, replacers)
		if broke, ok := errors.AsType[readError](err); ok {
			return broke
		} else if err != nil {
			return &ruleError{farm.Errorf(http.StatusUnprocessableEntity, farm.CodeRuleFailed, "%s cannot edit %.200s: %v", replacers[0].name, x.r.Host+x.url.Path, err).
				WithHint("Narrow its match, or answer with respond.")}
		}
	}
	for _, r := range x.editors {
		setHeaders(resp.Header, r.SetHeaders)
	}
	return nil
}

// isWholeText is false for media, for parts and for streams of events, which pass as they come.
func isWholeText(resp *http.Response) bool {
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")) // what has no type may be text
	group, _, _ := strings.Cut(kind, "/")
	binary := slices.Contains([]string{"image", "audio", "video", "font", "multipart"}, group) && !strings.HasSuffix(kind, "+xml") ||
		slices.Contains([]string{"text/event-stream", "application/wasm", "application/octet-stream", "application/pdf", "application/zip"}, kind)
	partial := slices.Contains([]int{http.StatusSwitchingProtocols, http.StatusNoContent, http.StatusPartialContent, http.StatusNotModified}, resp.StatusCode)
	return !binary && !partial && resp.Request.Method != http.MethodHead && resp.ContentLength != 0
}

// readError is a body that the site did not finish.
type readError struct{ error }

// replace edits a body, and packs it as it was. One in which nothing is found stays byte for byte.
func (x *exchange) replace(resp *http.Response, rules []*rule) error {
	room := &allowance{total: &x.held}
	defer room.release()
	defer resp.Body.Close()
	packed, err := room.readAll(resp.Body)
	if err != nil && !errors.Is(err, errTooLarge) {
		return readError{err}
	} else if err != nil || len(packed) == 0 {
		setBody(resp, nil)
		return err
	}
	format, err := coding.Named(resp.Header.Get("Content-Encoding"))
	if err != nil {
		return err
	}
	unpacking, err := format.Reader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	text, err := room.readAll(unpacking)
	if err := errors.Join(err, unpacking.Close()); err != nil {
		return err
	}
	edited, err := replaceIn(text, rules)
	if err == nil && !bytes.Equal(edited, text) {
		packed = format.Pack(edited)
	}
	setBody(resp, packed)
	return err
}

func replaceIn(text []byte, rules []*rule) ([]byte, error) {
	for _, r := range rules {
		for i, edit := range r.Replace {
			found := bytes.Count(text, []byte(edit.Find))
			if len(text)+found*(len(edit.With)-len(edit.Find)) > maxBodyBytes {
				return nil, errTooLarge
			}
			if found > 0 {
				r.count(func(h *farm.RuleHits) { h.Replaced[i] += found })
				text = bytes.ReplaceAll(text, []byte(edit.Find), []byte(edit.With))
			}
		}
	}
	return text, nil
}

// allowance is one body's part of what an Interceptor may hold.
type allowance struct {
	total *atomic.Int64
	taken int64
	body  bytes.Buffer
}

func (a *allowance) readAll(r io.Reader) ([]byte, error) {
	a.body = bytes.Buffer{}
	_, err := io.Copy(a, r)
	return a.body.Bytes(), err
}

func (a *allowance) Write(b []byte) (int, error) {
	a.taken += int64(len(b))
	if a.total.Add(int64(len(b))) > maxHeldBytes || a.body.Len()+len(b) > maxBodyBytes {
		return 0, errTooLarge
	}
	return a.body.Write(b)
}

func (a *allowance) release() { a.total.Add(-a.taken) }
