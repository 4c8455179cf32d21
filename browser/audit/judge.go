package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/audit/verdict"
	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/browser/observe"
	"slowlane/emulation"
	"slowlane/farm"
)

// maxLooks bounds the frames in which a sign-in form is sought.
const maxLooks = 8

// askRefused lists the scripts and style sheets that watch.js saw fail.
const askRefused = watchObject + ".refused()"

// lookTries bounds the looks at a page that replaces its document or a frame just then.
const lookTries = 3

// judge decides whether the loaded page is the one that was asked for, and whole. A page that ran out
// of time may not answer; its partial report passes no gate as it is.
func (r *run) judge(ctx context.Context, recorder *observe.Recorder, partial bool) error {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	r.answers.add(recorder)
	e := r.evidence(recorder)
	err := r.examine(ctx, &e)
	for try := 1; err != nil && try < lookTries; try++ {
		err = r.examine(ctx, &e)
	}
	if err != nil && !partial {
		return fmt.Errorf("checking which page was loaded: %w", err)
	}
	e.Errors = r.translated(ctx, e.Errors)
	problems, warnings := verdict.Judge(e, r.Expect)
	r.uncaught, r.content = len(e.Errors), e.Content(r.Expect)
	r.finalURL, r.problems, r.warnings = e.Shown, problems, append(r.warnings, warnings...)
	return nil
}

// evidence is what the network log says of the load.
func (r *run) evidence(recorder *observe.Recorder) verdict.Evidence {
	e := verdict.Evidence{Asked: r.URL, Shown: r.tab.URL()}
	e.Requests, _ = recorded(recorder)
	if all := documents(e.Requests); len(all) > 0 {
		e.Document = *all[len(all)-1]
	}
	return e
}

// explainBlank adds to the error for a page that never painted the failed file or uncaught error that is the likely cause.
func (r *run) explainBlank(ctx context.Context, err error, recorder *observe.Recorder) error {
	if !farm.HasCode(err, farm.CodeNoPaint) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	e := r.evidence(recorder)
	e.Errors, _ = r.uncaughtErrors(ctx) // A page that does not answer is judged by its requests.
	problems, _ := verdict.Judge(e, farm.Expect{AllowFailed: r.Expect.AllowFailed})
	for _, p := range problems {
		if p.Code == farm.ProblemBrokenPage {
			return pageError(p.Code, p.Hint, "%s, and the page never painted", p.Message)
		}
	}
	if len(e.Errors) > 0 {
		return pageError(farm.ProblemBrokenPage, "Mend that error.", "the page never painted. %s", verdict.Uncaught(r.translated(ctx, e.Errors)))
	}
	return err
}

// examine adds the evidence that only the live page has.
func (r *run) examine(ctx context.Context, e *verdict.Evidence) (err error) {
	tree, err := r.tab.FrameTree(ctx)
	if err != nil {
		return err
	}
	top := tree.Frame
	e.Shown = top.URL + top.Fragment
	look, err := lookAt(ctx, r.tab, top.ID)
	if err != nil {
		return err
	}
	e.Looks = []verdict.Look{look}
	if look.Short() {
		e.Looks = append(e.Looks, r.lookAtFrames(ctx, tree.Children)...)
	}
	_ = r.queryPage(ctx, askRefused, &e.Refused) // a sandboxed page has run no script, ours or its own
	e.Placeholder = r.placeholder(ctx)
	if e.Errors, err = r.uncaughtErrors(ctx); err != nil {
		return err
	}
	return r.seekExpected(ctx, e)
}

// placeholder is all that the page shows, if that only says that it is loading.
func (r *run) placeholder(ctx context.Context) (text string) {
	_ = r.queryPage(ctx, verdict.PlaceholderScript, &text) // a page that does not answer is judged by its other signs
	return text
}

// seekExpected looks for the expected text and element, as a fork does for its goal's.
func (r *run) seekExpected(ctx context.Context, e *verdict.Evidence) (err error) {
	if r.Expect.Text == "" && r.Expect.Selector == "" {
		return nil
	}
	driver := interact.New(r.browser, interact.Options{
		Context: r.tab.Context, Opaque: true, Conditions: func(*chrome.Target) emulation.Profile { return emulation.None() },
	})
	defer driver.Close()
	if r.Expect.Selector != "" {
		if e.HasSelector, err = driver.Shows(ctx, 0, r.Expect.Selector); err != nil {
			return err
		}
	}
	if r.Expect.Text == "" {
		return nil
	}
	text, err := driver.Text(ctx, 0, "", "")
	e.HasText = farm.ContainsWords(text, r.Expect.Text)
	return err
}

// lookAtFrames describes the frames in the tab's own process, and those in others.
func (r *run) lookAtFrames(ctx context.Context, local []chrome.FrameTree) (looks []verdict.Look) {
	add := func(t *chrome.Target, frame cdp.FrameID) {
		if len(looks) >= maxLooks {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		if look, err := lookAt(ctx, t, frame); err == nil { // else it has left, or is busy
			looks = append(looks, look)
		}
	}
	for _, child := range local {
		add(r.tab, child.Frame.ID)
	}
	for _, t := range r.browser.Targets() {
		if t.Tab == r.tab && t.Type == chrome.TypeFrame {
			add(t, t.FrameID())
		}
	}
	return looks
}

func lookAt(ctx context.Context, t *chrome.Target, frame cdp.FrameID) (look verdict.Look, err error) {
	world, err := t.IsolatedWorld(ctx, frame, worldName)
	if err != nil {
		return look, err
	}
	err = query(ctx, world, chrome.Script{Expression: verdict.LookScript}, &look)
	return look, err
}

// uncaughtErrors lists what the page has thrown. Chrome keeps that until it is asked, so the timed load
// does not pay for being watched.
func (r *run) uncaughtErrors(ctx context.Context) ([]verdict.Thrown, error) {
	var mu sync.Mutex
	var thrown []verdict.Thrown
	defer chrome.On(r.tab.Session, runtime.ExceptionThrown, func(e runtime.EventExceptionThrown) {
		d := e.ExceptionDetails
		text, _, _ := strings.Cut(cmp.Or(cmp.Or(d.Exception, &runtime.RemoteObject{}).Description, d.Text), "\n")
		t := verdict.Thrown{Text: text, Script: d.URL, Line: int(d.LineNumber), Column: int(d.ColumnNumber)}
		if file, _, _ := strings.Cut(d.URL, "?"); file != "" {
			t.Place = fmt.Sprintf("%s:%d", file, d.LineNumber+1)
		}
		// One from JSON.parse or eval has the stack of its caller.
		if strings.HasPrefix(text, "SyntaxError") && (d.StackTrace == nil || len(d.StackTrace.CallFrames) == 0) && !strings.Contains(text, "JSON") {
			t.Unparsed = d.URL
		}
		mu.Lock()
		defer mu.Unlock()
		thrown = append(thrown, t)
	})()
	err := wait(ctx, r.tab.Send(runtime.CommandEnable, nil), r.tab.Send(runtime.CommandDisable, nil))
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(thrown), err
}

// translated gives the first error, which a report quotes, its place in the sources.
func (r *run) translated(ctx context.Context, thrown []verdict.Thrown) []verdict.Thrown {
	if len(thrown) == 0 || r.Lean {
		return thrown
	}
	t := &thrown[0]
	if o, mapped := r.maps.Script(ctx, t.Script).Locate(t.Line, t.Column); mapped {
		t.Place = strings.TrimPrefix(fmt.Sprintf("%s in %s:%d", o.Function, o.File, o.Line+1), " in ")
	}
	return thrown
}
