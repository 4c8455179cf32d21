package intercept

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"slowlane/farm"
)

// Limits on the bodies that replace holds, unpacked.
const (
	maxBodyBytes = 32 << 20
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
	encoding := strings.ToLower(resp.Header.Get("Content-Encoding"))
	format, known := encodings[encoding]
	if !known {
		return fmt.Errorf("its encoding is %.40q", encoding)
	}
	unpacking, err := format.reader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	text, err := room.readAll(unpacking)
	if err := errors.Join(err, unpacking.Close()); err != nil {
		return err
	}
	edited, err := replaceIn(text, rules)
	if err == nil && !bytes.Equal(edited, text) {
		packed, err = format.pack(edited)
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

// encoding is a Content-Encoding. It packs at the level that servers use for what they pack as they send it.
type encoding struct {
	reader func(io.Reader) (io.ReadCloser, error)
	writer func(io.Writer) (io.WriteCloser, error) // nil for none
}

var plainEncoding = encoding{reader: func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(r), nil }}

var encodings = map[string]encoding{
	"": plainEncoding, "identity": plainEncoding,
	"gzip": {
		func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) },
		func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil },
	},
	"deflate": {zlib.NewReader, func(w io.Writer) (io.WriteCloser, error) { return zlib.NewWriter(w), nil }},
	"br": {
		func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(brotli.NewReader(r)), nil },
		func(w io.Writer) (io.WriteCloser, error) { return brotli.NewWriterLevel(w, 5), nil },
	},
	"zstd": {
		func(r io.Reader) (io.ReadCloser, error) {
			d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxBodyBytes))
			if err != nil {
				return nil, err
			}
			return d.IOReadCloser(), nil
		},
		func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w, zstd.WithEncoderConcurrency(1)) },
	},
}

func (e encoding) pack(text []byte) ([]byte, error) {
	if e.writer == nil {
		return text, nil
	}
	var packed bytes.Buffer
	w, err := e.writer(&packed)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(text)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}
