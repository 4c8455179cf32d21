package replay

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"time"

	"slowlane/farm"
)

// longRead is how long a read of a body must block to be a pause of its server's.
const longRead = 15 * time.Millisecond

// Recorder makes a Recording. It may be used concurrently.
type Recorder struct {
	mu        sync.Mutex // also guards the entries
	recording Recording
	bytes     int
}

// NewRecorder begins a recording of a page.
func NewRecorder(page string) *Recorder {
	return &Recorder{recording: Recording{Format: Format, Page: page, StartedAt: farm.Now()}}
}

// keep makes a change that takes so many bytes, while there is room. It does nothing once the recording is taken.
func (r *Recorder) keep(bytes int, change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bytes += bytes
	if r.bytes <= MaxBytes && len(r.recording.Entries) <= MaxEntries {
		change()
	}
}

// Take ends the recording. What is still under way stays unfinished in it.
func (r *Recorder) Take() (*Recording, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bytes > MaxBytes || len(r.recording.Entries) > MaxEntries {
		return nil, ErrTooLarge
	}
	r.bytes = MaxBytes + 1
	return &r.recording, nil
}

// NoteUnreachable records that no connection could be made to a host:port.
func (r *Recorder) NoteUnreachable(hostPort string) {
	r.keep(len(hostPort), func() {
		if !slices.Contains(r.recording.Unreachable, hostPort) {
			r.recording.Unreachable = append(r.recording.Unreachable, hostPort)
		}
	})
}

// Through returns a transport that records what passes through next. detour is the part of each wait that is
// not the server's.
func (r *Recorder) Through(next http.RoundTripper, detour time.Duration) http.RoundTripper {
	return recordingTransport{r, next, detour}
}

type recordingTransport struct {
	*Recorder
	next   http.RoundTripper
	detour time.Duration
}

func (t recordingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	e := &Entry{StartMS: millisSince(t.recording.StartedAt), Method: req.Method, URL: addressOf(req), RequestHeader: req.Header.Clone()}
	t.keep(e.size(), func() { t.recording.Entries = append(t.recording.Entries, e) })
	asked := time.Now()
	waited := func() float64 { return max(0, millisSince(asked.Add(t.detour))) } // under mu
	req = req.Clone(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		WroteRequest: func(httptrace.WroteRequestInfo) { t.keep(0, func() { asked = time.Now() }) },
		Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
			if status == http.StatusEarlyHints {
				t.keep(sizeOf(http.Header(h)), func() { e.Hints, e.HintsMS = slices.Clone(h["Link"]), waited() })
			}
			return nil
		},
	}))
	req.Header.Del("Sec-WebSocket-Extensions") // Packed messages could be neither read nor redacted.
	req.Header.Del("Available-Dictionary")     // Nor could a body that is packed against one.
	if req.Body != nil && req.Body != http.NoBody {
		posted, err := io.ReadAll(io.LimitReader(req.Body, maxPosted))
		if err != nil {
			return nil, err
		}
		t.keep(len(posted), func() { e.Posted = posted })
		req.Body = readCloser{io.MultiReader(bytes.NewReader(posted), req.Body), req.Body}
	}

	resp, err := t.next.RoundTrip(req)
	if err != nil {
		t.keep(0, func() { e.Failed, e.WaitMS = req.Context().Err() == nil, waited() })
		return nil, err
	}
	t.keep(sizeOf(resp.Header), func() {
		e.Status, e.Header, e.WaitMS, e.Protocol = resp.StatusCode, resp.Header.Clone(), waited(), HTTP1
		e.Open = resp.ContentLength != 0 && req.Method != http.MethodHead
		if resp.ProtoMajor == 2 {
			e.Protocol = HTTP2
		} else if resp.Close {
			e.Header.Set("Connection", "close")
		}
		if resp.TLS != nil {
			e.TLSVersion = resp.TLS.Version
		}
	})
	if socket, upgraded := resp.Body.(io.ReadWriteCloser); upgraded && resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body = t.tapSocket(e, socket)
		return resp, nil
	}
	body := &recordedBody{ReadCloser: resp.Body, to: t.Recorder, entry: e, answered: time.Now(), length: resp.ContentLength, room: MaxBytes + 1}
	if kind := resp.Header.Get("Content-Type"); strings.HasPrefix(kind, "video/") || strings.HasPrefix(kind, "audio/") {
		body.room = maxMedia
	}
	resp.Body = body
	return resp, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// recordedBody copies a body into its entry as it is read.
type recordedBody struct {
	io.ReadCloser
	to       *Recorder
	entry    *Entry
	answered time.Time
	length   int64 // or -1
	room     int
}

func (b *recordedBody) Read(p []byte) (int, error) {
	began := time.Now()
	n, err := b.ReadCloser.Read(p)
	b.room -= n
	if b.room < 0 {
		return n, err
	}
	e := b.entry
	b.to.keep(n, func() {
		// Only a read that blocks tells when its bytes were sent. Others had been waiting for the slow link.
		if time.Since(began) > longRead && (n > 0 || errors.Is(err, io.EOF)) {
			e.Pauses = append(e.Pauses, Pause{len(e.Body), millisSince(b.answered)})
		}
		e.Body = append(e.Body, p[:n]...)
		e.Open = !errors.Is(err, io.EOF) && int64(len(e.Body)) != b.length
	})
	return n, err
}

// maxAside bounds a file that the page itself did not ask for.
const maxAside = 8 << 20

// Aside is Through for what is fetched on the page's behalf, such as a source map. It leaves out what would not fit.
func (r *Recorder) Aside(next http.RoundTripper) http.RoundTripper { return asideTransport{r, next} }

type asideTransport struct {
	*Recorder
	next http.RoundTripper
}

func (t asideTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAside))
	resp.Body = readCloser{io.MultiReader(bytes.NewReader(body), resp.Body), resp.Body}
	e := &Entry{StartMS: millisSince(t.recording.StartedAt), Method: req.Method, URL: addressOf(req), Status: resp.StatusCode, Header: resp.Header.Clone(), Body: body}
	t.mu.Lock()
	fits := t.bytes+e.size() <= MaxBytes/2
	t.mu.Unlock()
	if err == nil && len(body) < maxAside && fits {
		t.keep(e.size(), func() { t.recording.Entries = append(t.recording.Entries, e) })
	}
	return resp, nil
}
