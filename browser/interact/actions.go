package interact

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/browser/interact/outline"
	"slowlane/farm"
	"slowlane/internal/clip"
	"slowlane/internal/wait"
)

//go:embed eval.js
var evalScript string

func (s *step) navigates() bool {
	return slices.Contains([]string{farm.ActionNavigate, farm.ActionBack, farm.ActionForward, farm.ActionReload, farm.ActionTabNew}, s.Action)
}

func (s *step) perform(ctx context.Context) error {
	if s.navigates() {
		return s.navigate(ctx)
	}
	if s.Action == farm.ActionDialog {
		return s.answerDialog(ctx)
	}
	if err := s.blocked(s.tab); err != nil {
		return err
	}
	switch s.Action {
	case farm.ActionClick:
		return s.click(ctx, 1)
	case farm.ActionDoubleClick:
		return s.click(ctx, 2)
	case farm.ActionHover:
		return s.hover(ctx)
	case farm.ActionLongPress:
		return s.longPress(ctx)
	case farm.ActionSwipe:
		return s.swipe(ctx)
	case farm.ActionPinch:
		return s.pinch(ctx)
	case farm.ActionSelectText:
		return s.on(ctx, func(h *handle, _ int) error {
			s.act()
			return s.call(ctx, h.frame, nil, "selectText", h, s.Value)
		})
	case farm.ActionCheck, farm.ActionUncheck:
		return s.check(ctx, s.Action == farm.ActionCheck)
	case farm.ActionFill:
		return s.fill(ctx)
	case farm.ActionType, farm.ActionPress:
		return s.keys(ctx)
	case farm.ActionSelect:
		return s.edit(ctx, nil, "select")
	case farm.ActionScroll:
		return s.scroll(ctx)
	case farm.ActionDrag:
		return s.drag(ctx)
	case farm.ActionUpload:
		return s.upload(ctx)
	case farm.ActionWait:
		return s.wait(ctx)
	case farm.ActionEval:
		return s.eval(ctx)
	}
	return farm.Invalid("this browser has no such action").WithHint("Run the same version of Slowlane in the farm and its image.")
}

// on is with for the step's own target, whose locator it logs.
func (s *step) on(ctx context.Context, try func(h *handle, attempt int) error) error {
	return s.with(ctx, s.Target, func(h *handle, attempt int) error {
		s.acted = false
		if err := s.logTarget(ctx, h); err != nil {
			return err
		}
		s.startLap(ctx, h)
		return try(h, attempt)
	})
}

// edit runs a helper that gives a field the step's value.
func (s *step) edit(ctx context.Context, result any, helper string) error {
	return s.on(ctx, func(h *handle, _ int) error {
		// A dialog raised by the focus means failure; one raised by the change does not.
		err := s.call(ctx, h.frame, nil, "focus", h)
		if _, isProblem := errors.AsType[*problem](err); err != nil && !isProblem {
			return err
		}
		s.act()
		return s.call(ctx, h.frame, result, helper, h, s.Value)
	})
}

func (s *step) navigate(ctx context.Context) error {
	s.mu.Lock()
	if asking := s.asking(s.tab); asking != nil {
		s.answer(asking, answer{})
	}
	s.tab.progress.status, s.tab.progress.netError = 0, ""
	started := s.tab.progress.events
	s.mu.Unlock()
	s.act()
	switch s.Action {
	case farm.ActionReload:
		if err := s.tab.Call(ctx, page.CommandReload, nil, nil); err != nil {
			return err
		}
		_, err := s.await(ctx, time.Now().Add(s.pace.probe), func() bool { return s.tab.progress.events != started })
		return err
	case farm.ActionBack, farm.ActionForward:
		return s.traverse(ctx)
	case farm.ActionTabNew:
		s.value = s.tab.id
		if s.Value == "" {
			return nil
		}
	}
	result, err := cdp.Call(ctx, s.tab, page.Navigate, page.NavigateParams{URL: string(s.Value)})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := &s.tab.progress; !result.IsDownload && result.ErrorText != "" {
		p.netError = result.ErrorText
		if p.netError != netAborted && p.failedURL == "" {
			p.failedURL = string(s.Value) // On a busy host the tab stops loading before its error page commits.
		}
	}
	return nil
}

func (s *step) traverse(ctx context.Context) error {
	history, err := cdp.Call(ctx, s.tab, page.GetNavigationHistory, cdp.Empty{})
	if err != nil {
		return err
	}
	to := history.CurrentIndex + 1
	if s.Action == farm.ActionBack {
		to = history.CurrentIndex - 1
	}
	if to < 0 || to >= int64(len(history.Entries)) {
		return failure(farm.CodeNoHistory, "the tab has no page to go %s to", s.Action).WithHint("Use navigate.")
	}
	return chrome.Do(ctx, s.tab, page.NavigateToHistoryEntry, page.NavigateToHistoryEntryParams{EntryID: history.Entries[to].ID})
}

// arrived turns an error page into the step's failure. A page with an HTTP
// error status is a page like any other.
func (s *step) arrived() error {
	p := s.progress()
	if p.status != 0 && s.value == nil {
		s.value = p.status
	}
	if p.failedURL == "" || p.netError == "" || p.netError == netAborted || p.netError == "net::ERR_HTTP_RESPONSE_CODE_FAILURE" {
		return nil
	}
	cause, hint := s.browser.Explain(p.failedURL, p.netError), "Check the URL, that the farm may reach it, and that the session is not Offline."
	if strings.HasPrefix(cause, chrome.NetDenied) {
		hint = farm.EgressHint
	} else if strings.HasPrefix(cause, "net::ERR_CERT_") {
		hint = farm.CertificateHint + " A session takes them as it opens."
	}
	return failure(farm.CodeNavigationFailed, "did not load: %s at %s", cause, clip.Bytes(p.failedURL, 200)).WithHint("%s", hint)
}

// waitTime returns the time that a wait step names, if it names one.
func waitTime(s farm.Step) (time.Duration, bool) {
	ms, err := strconv.ParseFloat(string(s.Value), 64)
	if s.Action != farm.ActionWait || s.Target != "" || err != nil || strings.ContainsAny(string(s.Value), "nN") { // NaN and Inf are words
		return 0, false
	}
	return farm.Millis(max(-1, min(ms, 1e9))), true
}

// wait waits for a time, for text, or for the target to show, hide or hold text.
func (s *step) wait(ctx context.Context) error {
	if d, isTime := waitTime(s.Step); isTime {
		if !wait.Sleep(ctx, d) {
			return context.Cause(ctx)
		}
		return nil
	}
	text, gone := strings.CutPrefix(string(s.Value), "!")
	if s.Target != "" && (text == "" || text == "visible" || text == "hidden") {
		return s.waitVisible(ctx, text != "hidden" && !gone)
	}
	if text == "" {
		return nil
	}
	want := strings.ToLower(outline.OneLine(text, len(text)))
	return s.within(ctx, s.Target, func(root *handle) error {
		if err := s.logTarget(ctx, root); err != nil {
			return err
		}
		began := time.Now()
		got, err := s.text(ctx, root)
		if err != nil || strings.Contains(strings.ToLower(outline.OneLine(got, len(got))), want) != gone {
			return err
		}
		s.stillWaiting(began)
		if gone {
			return &problem{Code: farm.CodeTimeout, Message: fmt.Sprintf("still shows %.100q", text), Retry: true}
		}
		return &problem{Code: farm.CodeTimeout, Message: fmt.Sprintf("does not show %.100q", text), Retry: true}
	})
}

func (s *step) waitVisible(ctx context.Context, want bool) error {
	return s.retry(ctx, s.Target, func(int) error {
		var visible bool
		began := time.Now()
		h, err := s.resolve(ctx, s.Target)
		p, isProblem := errors.AsType[*problem](err)
		switch {
		case err == nil:
			err = errors.Join(s.logTarget(ctx, h), s.call(ctx, h.frame, &visible, "visible", h))
		case isProblem && p.Code == farm.CodeAmbiguousTarget:
			// Waiting for a list's items is no guess about which one is meant.
			visible, err = s.anyVisible(ctx, s.Target)
		case !want && (errors.Is(err, errStale) || errors.Is(err, errNoMatch)):
			err = nil
		}
		if err == nil && visible == want {
			return nil
		}
		s.stillWaiting(began)
		if err != nil {
			return err
		}
		if want {
			return &problem{Code: farm.CodeNotVisible, Message: "is not visible", Retry: true}
		}
		return &problem{Code: farm.CodeTimeout, Message: "is still visible", Retry: true}
	})
}

// anyVisible reports whether one of a target's several matches is visible.
func (o *op) anyVisible(ctx context.Context, target string) (visible bool, err error) {
	if _, _, named := parseNamed(target); named {
		return true, nil // snapshots hold nothing else
	}
	frames, err := o.frames(ctx)
	for i := 0; i < len(frames) && err == nil && !visible; i++ {
		err = o.call(ctx, frames[i], &visible, "anyVisible", target, o.opts.Opaque)
	}
	return visible, err
}

// eval runs the step's script in the page's own world.
func (s *step) eval(ctx context.Context) error {
	target, allowed := s.tab.Target, time.Until(s.patience)
	var this chrome.Object
	var err error
	if s.Target == "" {
		s.startLap(ctx, nil)
		s.sessions = append(s.sessions, target)
		err = shortened(target.MainWorld().Eval(ctx, chrome.Script{Expression: "({})", NoAwait: true, Group: s.group}, &this))
	} else {
		err = s.on(ctx, func(h *handle, _ int) (err error) {
			target = h.frame.target
			this, err = s.inMainWorld(ctx, h)
			return err
		})
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, allowed, errUnresponsive)
	defer cancel()
	s.act()
	var result jsonv2.Value
	err = target.MainWorld().Eval(ctx, chrome.Script{
		Function: evalScript, This: this, Args: []any{s.Value, max(s.run.valueChars, 60)}, UserGesture: true, Group: s.group,
	}, &result)
	if e, ok := errors.AsType[*chrome.Exception](err); ok {
		return failure(farm.CodeScriptError, "%s", thrownText(e)).WithHint("Give an expression, statements, or a function; el is the target.")
	}
	if documentGone(err) {
		s.run.note("the page navigated before the script returned")
		return nil
	}
	if err != nil {
		return err
	}
	// The page can replace JSON.stringify, so its answer is checked like any input.
	var encoded string
	if json.Unmarshal(result, &encoded) != nil || len(encoded) > 4*s.run.chars() || !json.Valid([]byte(encoded)) {
		return failure(farm.CodeScriptError, "the value cannot be written as JSON").WithHint("Return plain data.")
	}
	s.run.valueChars -= len(encoded)
	decoder := json.NewDecoder(strings.NewReader(encoded))
	decoder.UseNumber()
	return decoder.Decode(&s.value)
}

// inMainWorld returns an element as the page's own scripts see it.
func (o *op) inMainWorld(ctx context.Context, h *handle) (chrome.Object, error) {
	info, err := h.describe(ctx)
	if err != nil {
		return chrome.Object{}, err
	}
	resolved, err := cdp.Call(ctx, h.frame.target, dom.ResolveNode, dom.ResolveNodeParams{BackendNodeID: cdp.BackendNodeID(info.Backend), ObjectGroup: o.group})
	return chrome.ObjectOf(resolved.Object), err
}

// send queues input events together, so that a dialog raised by a press does
// not leave the button or key held, and waits until the page has taken them.
func send[E any](ctx context.Context, t *tab, command cdp.Command[E, cdp.Empty], events ...E) error {
	pending := make([]*chrome.Pending, len(events))
	for i, e := range events {
		pending[i] = chrome.Send(t, command, e)
	}
	return awaitInput(ctx, pending...)
}

// sendMouse is send for mouse events.
func sendMouse(ctx context.Context, t *tab, events ...mouseEvent) error {
	pending := make([]*chrome.Pending, len(events))
	for i, e := range events {
		pending[i] = chrome.SendMouse(t, e)
	}
	return awaitInput(ctx, pending...)
}

func awaitInput(ctx context.Context, pending ...*chrome.Pending) error {
	for _, p := range pending {
		// An event whose handler navigates has still been delivered.
		if err := p.Wait(ctx, nil); err != nil && !documentGone(err) {
			return err
		}
	}
	return nil
}
