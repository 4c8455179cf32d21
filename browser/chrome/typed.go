package chrome

import (
	"context"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
)

// This file runs cdproto's commands in the ways that cdp.Call does not.

// Sender is a Session, or something that embeds one, such as a Target.
type Sender interface {
	Send(method string, params any) *Pending
}

// Send queues a command and returns at once. It is Session.Send for a typed command.
func Send[P, R any](s Sender, command cdp.Command[P, R], params P) *Pending {
	return s.Send(command.Method, params)
}

// Do runs a command whose result is not needed.
func Do[P, R any](ctx context.Context, s cdp.Session, command cdp.Command[P, R], params P) error {
	return s.Call(ctx, command.Method, params, nil)
}

// CallInto runs a command and decodes only the fields that result names. It is for answers that are
// large or frequent, where cdp.Call would decode them all.
func CallInto[P, R any](ctx context.Context, s cdp.Session, command cdp.Command[P, R], params P, result any) error {
	return s.Call(ctx, command.Method, params, result)
}

// cdproto omits an optional parameter that is zero. For the commands below, Chrome tells the two apart.

// SendMouse queues a mouse event. Chrome refuses a wheel event that lacks either delta.
func SendMouse(s Sender, event input.DispatchMouseEventParams) *Pending {
	if event.Type != input.DispatchMouseEventTypeMouseWheel {
		return Send(s, input.DispatchMouseEvent, event)
	}
	return s.Send(input.CommandDispatchMouseEvent, struct {
		input.DispatchMouseEventParams
		DeltaX float64 `json:"deltaX"`
		DeltaY float64 `json:"deltaY"`
	}{event, event.DeltaX, event.DeltaY})
}

// SendResponse queues the answer to a paused request. Without a body, Chrome would keep the server's.
func SendResponse(s Sender, response fetch.FulfillRequestParams) *Pending {
	return s.Send(fetch.CommandFulfillRequest, struct {
		fetch.FulfillRequestParams
		ResponseHeaders []*fetch.HeaderEntry `json:"responseHeaders"`
		Body            []byte               `json:"body"`
	}{response, response.ResponseHeaders, response.Body})
}

// SendDialogAnswer queues the answer to a dialog. Without a text, Chrome may keep a prompt's default.
func SendDialogAnswer(s Sender, answer page.HandleJavaScriptDialogParams) *Pending {
	return s.Send(page.CommandHandleJavaScriptDialog, struct {
		page.HandleJavaScriptDialogParams
		PromptText string `json:"promptText"`
	}{answer, answer.PromptText})
}
