package farm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"slowlane/emulation"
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
	return Errorf(http.StatusBadRequest, CodeInvalidRequest, format, args...)
}

// WithHint returns a copy of e that says what to do.
func (e *Error) WithHint(format string, args ...any) *Error {
	c := *e
	c.Hint = fmt.Sprintf(format, args...)
	return &c
}

// HasCode reports whether err is an Error with one of the given codes.
func HasCode(err error, codes ...string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, e.Code)
}

// AsError gives any error the form that users see.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*emulation.Error](err); ok {
		return &Error{Status: http.StatusBadRequest, Code: CodeInvalidConditions, Message: e.Message, Hint: e.Hint}
	}
	if kind, ok := errors.AsType[*ErrorKind](err); ok {
		return Errorf(kind.Status, kind.Code, "%v", err).WithHint("%s", kind.Hint)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Errorf(http.StatusGatewayTimeout, CodeTimeout, "no answer in time: %v", err).
			WithHint("The browser may be busy or frozen. Try again, or open a new session.")
	}
	return Errorf(http.StatusInternalServerError, CodeInternal, "%v", err).WithHint("Try again. The farm's log may say more.")
}

// ErrorKind is a sentinel that gives its status, code and hint to every error that wraps it. Each keeps its own message.
type ErrorKind Error

func (k *ErrorKind) Error() string { return k.Message }

// At returns err with the place that it is about, such as urls[3], before its message. Nil stays nil.
func At(err error, place string, args ...any) error {
	if err == nil {
		return nil
	}
	return prefixed(err, fmt.Sprintf(place, args...))
}

func prefixed(err error, place string) *Error {
	e := *AsError(err)
	e.Message = place + ": " + e.Message
	return &e
}

// ReadError reads the Error in a response that failed.
func ReadError(resp *http.Response) *Error {
	data, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	e := &Error{Status: resp.StatusCode}
	if json.Unmarshal(data, e) != nil || e.Code == "" {
		hint := "Check that the address is Slowlane's, and of the same version."
		if bytes.Contains(data, []byte("HTTP request to an HTTPS server")) {
			hint = "Write the address with https://."
		}
		return Errorf(resp.StatusCode, CodeUnexpectedReply, "the answer was %s: %.200q", resp.Status, data).WithHint("%s", hint)
	}
	return e
}

// ErrEmulationDisabled refuses a throttle to a token that was not granted emulation.
var ErrEmulationDisabled = Errorf(http.StatusForbidden, CodeEmulationDisabled, "this token may not throttle the CPU or the network").
	WithHint(`The admin grants it with slowlane token create --allow-emulation. Without it, ask for cpu_rate 1 and network "No Throttle".`)

// ErrEvalDisabled refuses a script to a token from which those are withheld.
var ErrEvalDisabled = Errorf(http.StatusForbidden, CodeEvalDisabled, "this token may not run scripts in a page").
	WithHint("Read the page with observe, or ask the admin for a token made without --no-eval.")

// ErrCancelled is the failure of work that its caller has stopped. As the cause of a call's context it
// also stops the work that would go on for a caller who had only hung up.
var ErrCancelled = Errorf(http.StatusConflict, CodeCancelled, "it was cancelled").WithHint("Part of it may have happened. To run it again, use a new key.")

// Cancelled reports whether the caller under ctx has asked for its call to stop.
func Cancelled(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrCancelled) }

// ErrKeyReused refuses an idempotency key that came with another request before.
var ErrKeyReused = Errorf(http.StatusConflict, CodeKeyReused, "this key was first used with another request").
	WithHint("Repeat a request exactly, or give it a new key.")

// ErrEnded is the error for a call on a session that has ended.
func ErrEnded(id, reason string) *Error {
	return Errorf(http.StatusGone, CodeSessionEnded, "session %s has ended: %s", id, reason).WithHint("Open a new session.")
}

// EgressHint goes with CodeEgressDenied.
const EgressHint = "Use another URL, or ask the farm's operator. An --allow-net that the message names must be set on every API and worker."

// CertificateHint goes with a certificate that is refused.
const CertificateHint = "Give its authority as ca_cert, or set ignore_cert_errors, which covers the page's own origin and header_hosts."
