// Package farm is Slowlane's vocabulary and its use cases. REST, MCP and the
// command line are thin skins over Service.
//
// Only the types that package client exposes are offered as a Go API.
package farm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"slowlane/emulation"
	"slowlane/farm/artifact"
	"slowlane/internal/redact"
)

// Error is a failure as users see it, on every interface.
type Error struct {
	Code    string `json:"error" doc:"A stable code to branch on"`
	Message string `json:"message" doc:"What is wrong"`
	Hint    string `json:"hint" doc:"What to do"`
	// Status is the HTTP status that carries the error.
	Status int `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error, without the secrets of what it quotes. Add the remedy with WithHint.
func Errorf(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: redact.Text(fmt.Sprintf(format, args...))}
}

// Invalid makes the Error for a request that can never succeed as written.
func Invalid(format string, args ...any) *Error {
	return Errorf(http.StatusBadRequest, "invalid_request", format, args...)
}

// WithHint returns a copy of e that says what to do.
func (e *Error) WithHint(format string, args ...any) *Error {
	c := *e
	c.Hint = fmt.Sprintf(format, args...)
	return &c
}

// HasCode reports whether err is an Error with the given code.
func HasCode(err error, code string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

// AsError gives any error the form that users see.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*emulation.Error](err); ok {
		return &Error{Status: http.StatusBadRequest, Code: "invalid_conditions", Message: e.Message, Hint: e.Hint}
	}
	if errors.Is(err, artifact.ErrFull) {
		return Errorf(http.StatusInsufficientStorage, "artifact_store_full", "%v", err).
			WithHint("Free some space or delete artifacts, and set --artifact-max-mb below what the disk or the bucket holds.")
	}
	if errors.Is(err, artifact.ErrUnavailable) {
		return Errorf(http.StatusServiceUnavailable, "artifacts_unavailable", "%v", err).
			WithHint("Try again. If it lasts, check the bucket and the API's --s3-* flags.")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Errorf(http.StatusGatewayTimeout, "timeout", "no answer in time: %v", err).
			WithHint("The browser may be busy or frozen. Try again, or open a new session.")
	}
	return Errorf(http.StatusInternalServerError, "internal", "%v", err).WithHint("Try again. The farm's log may say more.")
}

// MaxURL is the longest URL that a request may name.
const MaxURL = 32 << 10

// CheckURL accepts the URLs that a browser may be sent to.
func CheckURL(raw string) error {
	u, err := url.Parse(raw)
	if err == nil && u.Port() != "" {
		_, err = strconv.ParseUint(u.Port(), 10, 16)
	}
	if err != nil || len(raw) > MaxURL || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return Errorf(http.StatusBadRequest, "invalid_url", "%.200q is not an http(s) URL", raw).
			WithHint("Give a whole URL of at most %d characters that starts with http:// or https://.", MaxURL)
	}
	return nil
}

// CheckPageURL is CheckURL for a page that is to be loaded.
func CheckPageURL(raw string) error {
	if redact.WasRedacted(raw) {
		return Errorf(http.StatusBadRequest, "invalid_url", "%.200q has had a secret taken out, and would load another page", raw).
			WithHint("Give the whole URL; observe tabs with secrets has a tab's. In a session, use back, reload or the link.")
	}
	return CheckURL(raw)
}
