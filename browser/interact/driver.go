// Package interact drives the tabs of a Chrome as a user would, and describes
// them as snapshots. Whatever it runs in a page runs in an isolated world,
// except the script of an eval step.
//
// # Adding a step
//
//  1. In farm/steps.go, add an Action constant, and its name to the enum of
//     Step.Action, which feeds the MCP schema and OpenAPI. Say in stepShapes
//     (farm/steps_check.go) whether it takes a target and a value. A value with a
//     syntax is checked in run.go, before any step runs.
//  2. Give it a case in step.perform, in actions.go. Reach its element through
//     step.on, which waits for it and logs the locator that a fork's commit
//     replays. Its script for the page goes in page.js.
//  3. If its value can be a secret, name it in log.go and
//     browser/speculate/moves.go. If it runs the caller's script, name it in
//     farm.RefuseScripts. If it stays on the page, name it in Page.next, in
//     browser/speculate/prefetch.
//  4. Test it on a page in testdata, and list it in docs/agents.md. Say what its
//     value is in api/mcp/interact.go.
package interact

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/farm"
)

// Events tells what the pages reported while steps ran.
type Events interface {
	// Mark returns the present position.
	Mark() uint64
	// Since returns one line for each error after mark, and the downloads.
	Since(mark uint64) (errors []string, downloads []farm.StepDownload)
}

// Options configure a Driver.
type Options struct {
	// Dir is where uploads are kept for Chrome to read. The caller removes it.
	Dir string
	// Context, if set, is the private browser context to drive instead of the
	// tabs that users see. Its tabs are numbered from 1 by the driver.
	Context cdp.BrowserContextID
	// Conditions returns those in force in a tab; waits grow with them. It may be nil.
	Conditions func(tab *chrome.Target) emulation.Profile
	// Opaque makes Text and Shows pass over what is transparent in the first screen.
	Opaque bool
	// Events may be nil.
	Events Events
}

// Driver drives the tabs of one browser. It is safe for concurrent use; calls
// of Run take turns.
type Driver struct {
	// Fixed after New.
	browser *chrome.Browser
	opts    Options
	unwatch func()
	turn    chan struct{} // holds a token while steps run
	life    context.Context
	stop    context.CancelFunc
	// stopping holds the turn of a call that was abandoned, until its scripts have stopped.
	stopping sync.WaitGroup

	refs     refTable
	log      actionLog
	lastOp   atomic.Int64
	uploaded int // bytes; owned by the turn

	mu       sync.Mutex
	tabs     []*tab
	lastTab  int
	active   *tab          // in a private context
	lastSeen string        // the tab and URL of the last reply
	changed  chan struct{} // closed and replaced when a tab's progress changes
	ops      map[*op]context.CancelCauseFunc
	dialogs  dialogs
}

// New starts to watch the browser's tabs.
func New(b *chrome.Browser, o Options) *Driver {
	d := &Driver{browser: b, opts: o, turn: make(chan struct{}, 1), changed: make(chan struct{}), ops: map[*op]context.CancelCauseFunc{}}
	d.life, d.stop = context.WithCancel(context.Background())
	d.unwatch = b.Watch(chrome.Hook{Attached: d.attached, Detached: d.detached})
	return d
}

// Close stops watching for new tabs.
func (d *Driver) Close() {
	d.unwatch()
	defer d.stopping.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stop()
	for _, t := range d.tabs {
		d.forgetDialog(t)
	}
}

// tab is a page target and what the driver knows of it.
type tab struct {
	*chrome.Target
	id        int
	following sync.Once

	// Guarded by Driver.mu.
	progress progress
	dialog   *openDialog
	worlds   map[string]*world // by document
	shown    *capture          // what the next diff is against
}

func (d *Driver) attached(target *chrome.Target) {
	mine := !target.Private
	if d.opts.Context != "" {
		mine = target.Context == d.opts.Context
	}
	if !mine {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !target.HasDOM() {
		// A worker's script is asked for by its page, and ends in the worker's session.
		for _, t := range d.tabs {
			delete(t.progress.requests, string(target.ID))
		}
		d.signal()
		return
	}
	target.EnableNetwork()
	if target.Type == chrome.TypePage {
		d.lastTab++
		t := &tab{Target: target, id: target.TabID, worlds: map[string]*world{}}
		if target.Private {
			t.id = d.lastTab
		}
		d.tabs = append(d.tabs, t)
		d.watchLoading(t)
		d.watchDialogs(t)
		target.Send(page.CommandEnable, nil)
	}
	if t := d.tabOf(target.Tab); t != nil {
		d.watchRequests(t, target)
	}
}

func (d *Driver) detached(target *chrome.Target) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t := d.tabOf(target); t != nil {
		d.forgetDialog(t)
		d.tabs = slices.DeleteFunc(d.tabs, func(o *tab) bool { return o == t })
		t.progress = progress{}
		d.signal()
	}
}

// tabOf needs mu.
func (d *Driver) tabOf(target *chrome.Target) *tab {
	if i := slices.IndexFunc(d.tabs, func(t *tab) bool { return t.Target == target }); i >= 0 {
		return d.tabs[i]
	}
	return nil
}

// signal wakes all that wait for a change. It needs mu.
func (d *Driver) signal() {
	close(d.changed)
	d.changed = make(chan struct{})
}

// tab returns the tab with this number, or the active one for 0.
func (d *Driver) tab(id int) (*tab, error) {
	var target *chrome.Target
	if d.opts.Context == "" {
		var err error
		if target, err = d.browser.Tab(id); err != nil {
			return nil, err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, t := range d.tabs {
		if t.Target == target || target == nil && (t.id == id || id == 0 && (t == d.active || i == len(d.tabs)-1)) {
			return t, nil
		}
	}
	return nil, farm.Errorf(http.StatusNotFound, farm.CodeTabNotFound, "there is no such tab").WithHint("Open one with the tab_new step.")
}

func (d *Driver) activate(t *tab) {
	if d.opts.Context == "" {
		d.browser.SetActive(t.Target)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.active = t
}

// CurrentTab is the number of the tab that calls act on by default, or 0.
func (d *Driver) CurrentTab() int {
	if t, err := d.tab(0); err == nil {
		return t.id
	}
	return 0
}

// Blocked returns why a command to the tab would get no answer, or nil.
func (d *Driver) Blocked(tabID int) error {
	t, err := d.tab(tabID)
	if err != nil {
		return err
	}
	return d.blocked(t)
}

func (d *Driver) blocked(t *tab) error {
	if t.Crashed() {
		return explain(chrome.ErrCrashed)
	}
	return d.dialogError(t)
}

// op is one step, or one look at a page.
type op struct {
	*Driver
	tab  *tab
	pace pace
	// patience is when retrying stops. The op's context ends some time later.
	patience time.Time
	// answerBy, if set, is when settling gives up on a page that does not answer.
	answerBy time.Time
	// frozen is set if the page did not answer, and stopping its scripts did not help.
	frozen bool

	group    string // holds the op's handles in Chrome
	sessions []*chrome.Target
}

var errUnresponsive = errors.New("the page does not answer")

// do runs f on a tab. f's context ends after limit, and at once when a dialog
// opens, since the page then answers nothing.
func (d *Driver) do(ctx context.Context, t *tab, limit time.Duration, f func(context.Context, *op) error) error {
	o := &op{Driver: d, tab: t, pace: d.paceOf(t), group: fmt.Sprint("interact-", d.lastOp.Add(1))}
	start := time.Now()
	o.patience = start.Add(o.pace.action)
	bounded, stop := context.WithTimeoutCause(ctx, limit, errUnresponsive)
	defer stop()
	bounded, interrupt := context.WithCancelCause(bounded)
	d.mu.Lock()
	d.ops[o] = interrupt
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		delete(d.ops, o)
		d.mu.Unlock()
		interrupt(nil)
		for _, s := range o.sessions {
			chrome.Send(s, runtime.ReleaseObjectGroup, runtime.ReleaseObjectGroupParams{ObjectGroup: o.group})
		}
	}()
	err := f(bounded, o)
	if err != nil && bounded.Err() != nil {
		err = context.Cause(bounded)
	}
	if errors.Is(err, errUnresponsive) {
		return o.revive(ctx, time.Since(start))
	}
	return explain(err)
}

// look runs f, which only reads, on a tab that can answer.
func (d *Driver) look(ctx context.Context, tabID int, f func(context.Context, *op) error) error {
	t, err := d.tab(tabID)
	if err != nil {
		return err
	}
	return d.do(ctx, t, d.paceOf(t).look, func(ctx context.Context, o *op) error {
		if err := d.blocked(t); err != nil {
			return err
		}
		return f(ctx, o)
	})
}

// revive stops the scripts that keep a tab from answering, and says so.
func (o *op) revive(ctx context.Context, waited time.Duration) error {
	if o.progress().phase == requested {
		return silentServer(waited)
	}
	err := failure(farm.CodeTimeout, "no answer after %v", rounded(waited)).WithHint("Raise timeout_ms if it needs longer.")
	for _, target := range o.targets() {
		probe, cancel := context.WithTimeout(ctx, o.pace.probe)
		stuck := target.Call(probe, page.CommandGetFrameTree, nil, nil) != nil && probe.Err() != nil && ctx.Err() == nil
		cancel()
		if stuck {
			probe, cancel = context.WithTimeout(ctx, o.pace.probe)
			if target.Call(probe, runtime.CommandTerminateExecution, nil, nil) == nil {
				err.Message += "; the script that was running has been stopped"
			} else if target == o.tab.Target {
				o.frozen = true
			}
			cancel()
		}
	}
	if o.tab.Crashed() { // as one does that has filled its memory meanwhile
		return explain(chrome.ErrCrashed)
	}
	return err
}

// targets lists the tab and its cross-process frames.
func (o *op) targets() []*chrome.Target {
	return slices.DeleteFunc(o.browser.Targets(), func(t *chrome.Target) bool { return t.Tab != o.tab.Target || !t.HasDOM() })
}

// failure is the error of a step that this page does not allow.
func failure(code, format string, a ...any) *farm.Error {
	return farm.Errorf(farm.StepFailed, code, format, a...)
}

func silentServer(waited time.Duration) error {
	return failure(farm.CodeTimeout, "the server has not begun to answer after %v", rounded(waited)).WithHint("Check the URL, or raise timeout_ms.")
}

func rounded(d time.Duration) time.Duration { return d.Round(100 * time.Millisecond) }

func explain(err error) error {
	switch {
	case errors.Is(err, chrome.ErrCrashed):
		return failure(farm.CodeTabCrashed, "the tab has crashed").WithHint("Use a reload or navigate step, or another tab.")
	case errors.Is(err, chrome.ErrDetached):
		return failure(farm.CodeTabClosed, "the tab or frame has closed").WithHint("Take a new snapshot.")
	case documentGone(err):
		return failure(farm.CodePageChanged, "the page navigated meanwhile").WithHint("Take a new snapshot.")
	}
	return err
}
