package replay

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"slowlane/emulation/intercept/coding"
	"slowlane/farm"
	"slowlane/internal/jsonsize"
	"slowlane/internal/plaintext"
	"slowlane/internal/redact"
	"slowlane/internal/weburl"
)

// Limits of a HAR.
const (
	MaxHARBytes = 128 << 20
	// maxHARValues leaves room for the stack that Chrome keeps of each request.
	maxHARValues = 1000 * MaxEntries
	// maxWaitMS is far beyond any run.
	maxWaitMS = 3_600_000
)

const howToSave = "Save it with slowlane record, with DevTools' Export HAR, or with Playwright's recordHar to a .har file and content: 'embed'."

func badHAR(format string, args ...any) error {
	return farm.Errorf(http.StatusBadRequest, farm.CodeInvalidRecording, format, args...).WithHint(howToSave)
}

func parseHAR(data []byte) (*harLog, error) {
	if bytes.HasPrefix(data, []byte("PK")) {
		return nil, badHAR("it is a zip file, not a HAR")
	}
	data = bytes.TrimSpace(plaintext.Decode(data))
	const entriesDepth = 3
	if jsonsize.Values(data, maxHARValues) > maxHARValues || jsonsize.Entries(data, entriesDepth, 10*MaxEntries) > 10*MaxEntries {
		return nil, ErrTooLarge
	}
	var file struct{ Log *harLog }
	err := json.Unmarshal(data, &file)
	syntax, _ := errors.AsType[*json.SyntaxError](err)
	switch {
	case len(data) == 0:
		return nil, badHAR("the HAR is empty")
	case syntax != nil && syntax.Offset >= int64(len(data)) && data[0] == '{':
		return nil, badHAR("the HAR is truncated: it ends in mid-text, after %d bytes", len(data))
	case err != nil:
		return nil, badHAR("it is not a HAR: %.200v", err)
	case file.Log == nil:
		return nil, badHAR("it is not a HAR: it has no log")
	case file.Log.Ours != nil && file.Log.Ours.Format > Format:
		return nil, errNewer(file.Log.Ours.Format)
	}
	return file.Log, nil
}

// ReadHAR makes a recording of a HAR with bodies. The warnings say what was left out.
func ReadHAR(data []byte) (r *Recording, warnings []string, err error) {
	log, err := parseHAR(data)
	if err != nil {
		return nil, nil, err
	}
	slices.SortStableFunc(log.Entries, func(a, b harEntry) int { return a.Started.Compare(b.Started) })
	r = &Recording{Format: Format}
	if ours := log.Ours; ours != nil {
		r.Page, r.StartedAt, r.Unreachable, r.Uncaught = ours.Page, ours.StartedAt, ours.Unreachable, ours.Uncaught
	}
	var bodiless []string
	size := 0
	for i := range log.Entries {
		h := &log.Entries[i]
		if scheme, rest, _ := strings.Cut(h.Request.URL, "://"); scheme == "ws" || scheme == "wss" {
			h.Request.URL = strings.Replace(scheme, "ws", "http", 1) + "://" + rest
		}
		if weburl.Origin(h.Request.URL) == "" || log.Ours == nil && h.wasCalledOff() {
			continue
		}
		e, err := h.entry()
		if errors.Is(err, errNoBody) {
			bodiless = append(bodiless, h.Request.URL)
			continue
		} else if err != nil {
			return nil, nil, badHAR("the HAR's entry for %.200s is damaged: %v", redact.Text(h.Request.URL), err)
		}
		r.StartedAt = cmp.Or(r.StartedAt, h.Started)
		e.StartMS, r.Entries = h.Started.Sub(r.StartedAt).Seconds()*1000, append(r.Entries, e)
		size += e.size()
		if size > MaxBytes || len(r.Entries) > MaxEntries {
			return nil, nil, ErrTooLarge
		}
	}
	r.Page, r.StartedAt = cmp.Or(r.Page, r.firstPage()), cmp.Or(r.StartedAt, farm.Now())
	hasPage := slices.ContainsFunc(r.Entries, func(e *Entry) bool { return e.IsHTML() && len(e.Body) > 0 && e.Header.Get("Location") == "" })
	switch {
	case !hasPage && len(bodiless) > 0:
		return nil, nil, badHAR("the HAR has no bodies, or none for its page, so nothing can be answered from it")
	case !hasPage:
		return nil, nil, badHAR("the HAR has no HTML page among its %d requests: it must begin before the page loads", len(log.Entries))
	case len(bodiless) > 0:
		warnings = append(warnings, fmt.Sprintf("The HAR lacks the body of %d of its requests, which will be missed. The first is %.200s.", len(bodiless), redact.Text(bodiless[0])))
	}
	return r, warnings, nil
}

// firstPage is the address of the first page, or of the redirects that led to it.
func (r *Recording) firstPage() string {
	i := slices.IndexFunc(r.Entries, func(e *Entry) bool { return e.IsHTML() || e.Header.Get("Location") != "" })
	if i < 0 {
		return ""
	}
	return r.Entries[i].URL
}

// wasCalledOff reports a request that says nothing of its server: the page gave it up, or the HAR was saved first.
func (h *harEntry) wasCalledOff() bool {
	failure := h.Response.Error + h.Response.FailureText
	return h.Response.Status <= 0 && (failure == "" || strings.Contains(failure, "ERR_ABORTED"))
}

var errNoBody = errors.New("the answer's body was not saved")

func (c *harContent) bytes() ([]byte, error) {
	if c == nil {
		return nil, nil
	} else if strings.EqualFold(c.Encoding, "base64") {
		return base64.StdEncoding.DecodeString(c.Text)
	}
	return []byte(c.Text), nil
}

func (h *harEntry) entry() (_ *Entry, err error) {
	address, _, _ := strings.Cut(h.Request.URL, "#")
	e := &Entry{
		Method: strings.ToUpper(h.Request.Method), URL: address, RequestHeader: headerOf(h.Request.Headers), Extras: h.Ours,
		Status: max(0, h.Response.Status), Header: headerOf(h.Response.Headers), WaitMS: min(max(0, h.Timings.Wait), maxWaitMS),
	}
	if e.Posted, err = h.Request.PostData.bytes(); err != nil {
		return nil, err
	}
	e.Posted = e.Posted[:min(len(e.Posted), maxPosted)]
	if e.Status == 0 {
		e.Failed = h.Response.Error+h.Response.FailureText != ""
		return e, nil
	} else if e.Status > 999 || e.Status < http.StatusOK && e.Status != http.StatusSwitchingProtocols {
		return nil, fmt.Errorf("its status is %d", e.Status)
	}
	switch version := strings.ToLower(h.Response.HTTPVersion); {
	case version == "http/1.0":
		e.Header.Set("Connection", "close")
		fallthrough
	case version == HTTP1:
		e.Protocol = HTTP1
	case version != "": // HTTP/3 does not pass a proxy, and HTTP/2 is the nearest.
		e.Protocol = HTTP2
	}
	return e, cmp.Or(h.addBody(e), h.addMessages(e))
}

// addBody packs the content as it was sent, since a HAR has it unpacked and its text as UTF-8.
func (h *harEntry) addBody(e *Entry) error {
	saved := h.Response.Content
	content, err := saved.bytes()
	if err != nil {
		return err
	}
	if e.Header.Get("Content-Type") == "" && saved.MimeType != "" && saved.MimeType != "x-unknown" {
		e.Header.Set("Content-Type", saved.MimeType)
	}
	if e.Status == http.StatusNotModified && len(content) > 0 { // DevTools adds the body from its cache.
		e.Status = http.StatusOK
		e.RequestHeader.Del("If-None-Match")
		e.RequestHeader.Del("If-Modified-Since")
	}
	e.Header.Del("Transfer-Encoding")
	if len(content) == 0 {
		promised, _ := strconv.Atoi(e.Header.Get("Content-Length")) // 0 without one
		needsNone := e.Method == http.MethodHead || e.Status/100 == 3 || e.Status == http.StatusNoContent || e.Status == http.StatusSwitchingProtocols || e.Open
		if !needsNone && (saved.Size > 0 || promised > 0 || saved.Size < 0 && e.Method == http.MethodGet) {
			return errNoBody
		}
		e.Header.Del("Content-Length")
		return nil
	}
	if saved.Encoding == "" && bytes.ContainsFunc(content, func(r rune) bool { return r > 127 }) {
		if kind, params, err := mime.ParseMediaType(e.Header.Get("Content-Type")); err == nil && !strings.EqualFold(params["charset"], "utf-8") {
			e.Header.Set("Content-Type", kind+"; charset=utf-8")
		}
	}
	format, err := coding.Named(e.Header.Get("Content-Encoding"))
	if err != nil { // one that only the browser that saved it could read
		e.Header.Set("Content-Encoding", "br")
		format, _ = coding.Named("br")
	}
	sent := h.Response.BodySize
	if sent <= 0 {
		sent = h.Response.TransferSize
	}
	_, e.Body = format.Fit(content, sent)
	for i := range e.Pauses {
		e.Pauses[i].Offset = int(float64(min(max(0, e.Pauses[i].Offset), sent)) * float64(len(e.Body)) / float64(max(sent, 1)))
	}
	if e.Header.Get("Content-Length") != "" && !e.Open {
		e.Header.Set("Content-Length", strconv.Itoa(len(e.Body)))
	}
	return nil
}

func (h *harEntry) addMessages(e *Entry) (err error) {
	opened := float64(h.Started.UnixMicro())/1000 + e.WaitMS
	for _, saved := range h.Messages {
		m := Message{AtMS: min(max(0, saved.Time*1000-opened), maxWaitMS), Sent: saved.Type == "send", Binary: saved.Opcode == 2, Data: []byte(saved.Data)}
		if m.Binary {
			if m.Data, err = base64.StdEncoding.DecodeString(saved.Data); err != nil {
				return err
			}
		}
		if m.Sent || saved.Type == "receive" {
			e.Messages = append(e.Messages, m)
		}
	}
	return nil
}
