package replay

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"slowlane/farm"
	"slowlane/internal/redact"
)

// WriteHAR writes a recording as a HAR with bodies. Unless withSecrets, what looks like one is masked.
func (r *Recording) WriteHAR(w io.Writer, withSecrets bool) error {
	log := harLog{Version: "1.2"}
	log.Creator.Name, log.Creator.Version = "Slowlane", farm.Version
	x := exporter{recording: r}
	if !withSecrets {
		x.secrets = r.findSecrets()
	}
	log.Ours = &harExtras{Format, x.text(r.Page), r.StartedAt, r.Unreachable, r.Uncaught, !withSecrets}
	head, err := json.Marshal(log)
	if err != nil {
		return err
	}
	// The entries follow one by one, as together they may be large.
	out := bufio.NewWriter(w) // Flush reports the errors of its writes.
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_, _ = out.WriteString(`{"log":` + string(bytes.TrimSuffix(head, []byte("}"))) + `,"entries":[` + "\n")
	for i, e := range r.Entries {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		if err := encoder.Encode(x.entry(e)); err != nil {
			return err
		}
	}
	_, _ = out.WriteString("]}}\n")
	return out.Flush()
}

// findSecrets learns each value from a place where its name gives it away, so that it is hidden in all others too.
func (r *Recording) findSecrets() *redact.Redactor {
	secrets := &redact.Redactor{}
	secrets.LearnURL(r.Page)
	for _, value := range r.Secrets {
		secrets.Learn(value)
	}
	for _, e := range r.Entries {
		for _, h := range []http.Header{e.RequestHeader, e.Header} {
			for name, values := range h {
				for _, value := range values {
					if !isPolicy(name) {
						secrets.NoticeHeader(name, value)
					}
				}
			}
		}
		secrets.NoticeRequest(e.URL, e.Posted)
		if e.IsHTML() || strings.Contains(e.Type(), "json") || strings.HasSuffix(e.Type(), "/xml") {
			content, _ := e.Content() // What cannot be read is not exported either.
			secrets.NoticeContent(string(content))
		}
	}
	return secrets
}

// isPolicy reports a header that only names credentials, such as Access-Control-Allow-Credentials.
func isPolicy(name string) bool { return strings.HasPrefix(name, "Access-Control-") }

// exporter shows the parts of a recording.
type exporter struct {
	recording *Recording
	// secrets is nil if they stay.
	secrets *redact.Redactor
}

func (x exporter) text(s string) string {
	if x.secrets == nil {
		return s
	}
	return x.secrets.Text(s)
}

func (x exporter) header(name, value string) string {
	if x.secrets == nil || isPolicy(name) {
		return value
	}
	return x.secrets.Header(name, value)
}

// content leaves code as it is but for known values, since it must still run.
func (x exporter) content(kind string, data []byte) harContent {
	c := harContent{Size: len(data), MimeType: kind, Text: string(data)}
	isText := strings.HasPrefix(kind, "text/") || strings.Contains(kind, "form") || utf8.Valid(data)
	switch {
	case x.secrets == nil || !isText:
	case strings.Contains(kind, "html"):
		c.Text = x.secrets.Known(x.secrets.Tags(c.Text))
	case strings.Contains(kind, "script"), strings.Contains(kind, "css"), strings.Contains(kind, "svg"):
		c.Text = x.secrets.Known(c.Text)
	default:
		c.Text = x.secrets.Body(c.Text)
	}
	if !utf8.ValidString(c.Text) {
		c.Text, c.Encoding = base64.StdEncoding.EncodeToString([]byte(c.Text)), "base64"
	}
	return c
}

func (x exporter) entry(e *Entry) harEntry {
	version := map[string]string{HTTP1: "HTTP/1.1", HTTP2: "HTTP/2.0"}[e.Protocol]
	address := x.text(e.URL)
	if e.Status == http.StatusSwitchingProtocols {
		address = strings.Replace(address, "http", "ws", 1)
	}
	_, query, _ := strings.Cut(address, "?")
	fields, _ := url.ParseQuery(query) // those that do parse
	content, _ := e.Content()          // as far as it came
	h := harEntry{
		Started: x.recording.StartedAt.Add(farm.Millis(e.StartMS)), Ours: e.Extras,
		Request: harRequest{
			Method: e.Method, URL: address, HTTPVersion: version, Headers: pairsOf(e.RequestHeader, x.header), Cookies: []struct{}{},
			QueryString: pairsOf(fields, func(_, value string) string { return value }), HeadersSize: -1, BodySize: len(e.Posted),
		},
		Response: harResponse{
			Status: e.Status, StatusText: http.StatusText(e.Status), HTTPVersion: version, Headers: pairsOf(e.Header, x.header), Cookies: []struct{}{},
			Content: x.content(e.Header.Get("Content-Type"), content), RedirectURL: x.text(e.Header.Get("Location")), HeadersSize: -1, BodySize: len(e.Body),
		},
	}
	h.Ours.Hints, h.Ours.Masked = nil, e.Masked || h.Response.Content.Encoding == "" && h.Response.Content.Text != string(content)
	for _, link := range e.Hints {
		h.Ours.Hints = append(h.Ours.Hints, x.text(link))
	}
	if len(e.Posted) > 0 {
		h.Request.PostData = new(x.content(e.RequestHeader.Get("Content-Type"), e.Posted))
	}
	if e.Failed {
		h.Response.Error = "net::ERR_FAILED"
	}
	h.Timings.Wait = e.WaitMS
	if len(e.Pauses) > 0 {
		h.Timings.Receive = e.Pauses[len(e.Pauses)-1].UntilMS
	}
	h.Time = h.Timings.Wait + h.Timings.Receive
	for _, m := range e.Messages {
		saved := harMessage{Type: "receive", Time: (float64(h.Started.UnixMicro())/1000 + e.WaitMS + m.AtMS) / 1000, Opcode: 1, Data: x.content("", m.Data).Text}
		if m.Sent {
			saved.Type = "send"
		}
		if m.Binary && utf8.Valid(m.Data) { // else content has done so
			saved.Data = base64.StdEncoding.EncodeToString([]byte(saved.Data))
		}
		if m.Binary {
			saved.Opcode = 2
		}
		h.Messages = append(h.Messages, saved)
	}
	return h
}
