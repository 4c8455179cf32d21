package lighthouse

import (
	"bytes"
	"io"

	"slowlane/internal/redact"
)

// resultInHTML comes before the result in Lighthouse's HTML report, which draws itself from that.
const resultInHTML = "window.__LIGHTHOUSE_JSON__ = "

// Redact copies Lighthouse's JSON or HTML report without its secrets.
func Redact(w io.Writer, report io.Reader, secrets *redact.Redactor) error {
	content, err := io.ReadAll(report)
	if err != nil {
		return err
	}
	start := 0
	if bytes.HasPrefix(content, []byte("<")) {
		start = bytes.Index(content, []byte(resultInHTML)) + len(resultInHTML)
	}
	_, err = w.Write(append(content[:start:start], secrets.JSON(content[start:])...))
	return err
}
