package chrome

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/cdproto/target"
)

// The types of Target.
const (
	TypePage          = "page"
	TypeFrame         = "iframe" // a frame in another process than its parent
	TypeWorker        = "worker"
	TypeSharedWorker  = "shared_worker"
	TypeServiceWorker = "service_worker"
)

// Attaches reports whether targets of this type get a Target.
func Attaches(targetType string) bool {
	return slices.Contains([]string{TypePage, TypeFrame, TypeWorker, TypeSharedWorker, TypeServiceWorker}, targetType)
}

// Target is a tab, a cross-process frame or a worker, with our session on it.
type Target struct {
	*Session

	// Fixed once the target is attached.
	ID       target.ID
	Type     string
	Context  cdp.BrowserContextID
	OpenerID target.ID
	Parent   *Target // nil for tabs, shared workers and service workers
	Tab      *Target // the tab that it lives in, itself for a tab, else nil
	TabID    int     // that tab's number, from 1; 0 if Private or in no tab
	Private  bool    // the agent's own, which users never see

	order   int
	info    atomic.Pointer[target.Info]
	crashed atomic.Bool
	network sync.Once
}

// URL is the address that the target last reported.
func (t *Target) URL() string { return t.info.Load().URL }

// Where asks Chrome, which does not announce every change, for the target's address and title.
// The browser process answers, so a page that is busy or shows a dialog does not hold it up.
// If that is frozen, what it last announced will do.
func (t *Target) Where(ctx context.Context) (url, title string) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	now, err := cdp.Call(ctx, t, target.GetTargetInfo, target.GetTargetInfoParams{})
	if err != nil || now.TargetInfo == nil {
		now.TargetInfo = t.info.Load()
	}
	return now.TargetInfo.URL, now.TargetInfo.Title
}

// Crashed reports whether the target's process died and has not been reloaded.
func (t *Target) Crashed() bool { return t.crashed.Load() }

// HasDOM reports whether the target is a tab or a frame.
func (t *Target) HasDOM() bool { return t.Type == TypePage || t.Type == TypeFrame }

// Flush waits until the target's renderer has handled all that it was sent. A
// navigation that commits sooner gets those commands only after its first script.
func (t *Target) Flush(ctx context.Context) error {
	return Do(ctx, t, runtime.Evaluate, runtime.EvaluateParams{Expression: "0"})
}

// EnableNetwork turns on the Network domain, once: enabling it again would
// resize the buffers in which Chrome keeps bodies, 64 MB in all and 16 MB each.
func (t *Target) EnableNetwork() {
	t.network.Do(func() {
		Send(t, network.Enable, network.EnableParams{
			MaxTotalBufferSize:    new(int64(64 << 20)),
			MaxResourceBufferSize: new(int64(16 << 20)),
			MaxPostDataSize:       new(int64(64 << 10)),
		})
	})
}

// Hook is told of targets as they come and go. Like event handlers, its
// functions must not block: they may Send, but not Call. Either may be nil.
type Hook struct {
	// Attached runs while a new target is still paused, so what it sends is in
	// force before the target's first request and first script.
	Attached func(*Target)
	Detached func(*Target)
	// Closing, which may be nil too, runs before CloseTab closes a tab. It alone may wait.
	Closing func(*Target)
}

// Watch adds a hook, and calls its Attached for the targets that exist already.
// Do not call it, or stop, from a hook.
func (b *Browser) Watch(h Hook) (stop func()) {
	b.hooksMu.Lock()
	defer b.hooksMu.Unlock()
	b.hooks = append(b.hooks, &h)
	if h.Attached != nil {
		for _, t := range b.Targets() {
			h.Attached(t)
		}
	}
	return func() {
		b.hooksMu.Lock()
		defer b.hooksMu.Unlock()
		b.hooks = slices.DeleteFunc(b.hooks, func(o *Hook) bool { return o == &h })
	}
}

// Targets lists every attached target, private ones too, oldest first.
func (b *Browser) Targets() []*Target {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := make([]*Target, 0, len(b.targets))
	for _, t := range b.targets {
		all = append(all, t)
	}
	slices.SortFunc(all, func(x, y *Target) int { return cmp.Compare(x.order, y.order) })
	return all
}

// Target returns the attached target with this id, or nil. A cross-process
// frame's target id is its frame id.
func (b *Browser) Target(id target.ID) *Target {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.targets[id]
}

// AwaitTarget waits until the target is attached and its hooks have run.
func (b *Browser) AwaitTarget(ctx context.Context, id target.ID) (*Target, error) {
	for {
		b.mu.Lock()
		t, changed := b.targets[id], b.changed
		b.mu.Unlock()
		if t != nil {
			b.hooksMu.Lock() // held while the hooks run
			defer b.hooksMu.Unlock()
			return t, nil
		}
		select {
		case <-changed:
		case <-b.Done():
			return nil, ErrClosed
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// SecondSession opens another session on a target, for a command that Chrome allows once in each. It lasts as long as
// the target, since Chrome undoes some emulation when any session leaves.
func (b *Browser) SecondSession(ctx context.Context, t *Target) (*Session, error) {
	attached, err := cdp.Call(ctx, b.Root(), target.AttachToTarget, target.AttachToTargetParams{TargetID: t.ID, Flatten: new(true)})
	if err != nil {
		return nil, err
	}
	s := b.conn.session(string(attached.SessionID))
	go func() {
		<-t.Done()
		s.end(ErrDetached)
	}()
	return s, nil
}

// autoAttach makes Chrome pause and announce the targets under s. Shared and
// service workers belong to no tab, so only the browser's session takes them.
func (b *Browser) autoAttach(s *Session, parent *Target) *Pending {
	On(s, target.AttachedToTarget, func(e target.EventAttachedToTarget) { b.attach(s, parent, e) })
	On(s, target.DetachedFromTarget, func(e target.EventDetachedFromTarget) {
		for _, t := range b.Targets() {
			if t.id == string(e.SessionID) {
				b.detach(t)
			}
		}
	})
	filter := target.Filter{{Type: TypeFrame}, {Type: TypeWorker}}
	if parent == nil {
		filter = target.Filter{{Type: TypePage}, {Type: TypeSharedWorker}, {Type: TypeServiceWorker}}
	}
	return Send(s, target.SetAutoAttach, target.SetAutoAttachParams{
		AutoAttach: true, WaitForDebuggerOnStart: true, Flatten: new(true), Filter: filter,
	})
}

func (b *Browser) attach(via *Session, parent *Target, e target.EventAttachedToTarget) {
	info := e.TargetInfo
	if b.Target(info.TargetID) != nil || !Attaches(info.Type) {
		if e.WaitingForDebugger {
			Send(via, target.DetachFromTarget, target.DetachFromTargetParams{SessionID: e.SessionID})
		}
		return // a raw client's browser session, or a target that we hold already
	}
	t := &Target{
		Session: b.conn.session(string(e.SessionID)),
		ID:      info.TargetID, Type: info.Type, Context: info.BrowserContextID, OpenerID: info.OpenerID, Parent: parent,
	}
	t.info.Store(info)
	On(t.Session, inspector.TargetCrashed, func(inspector.EventTargetCrashed) {
		t.crashed.Store(true)
		t.failPending(ErrCrashed)
	})
	On(t.Session, inspector.TargetReloadedAfterCrash, func(inspector.EventTargetReloadedAfterCrash) {
		t.crashed.Store(false)
		t.Send(runtime.CommandRunIfWaitingForDebugger, nil) // a restarted service worker pauses again
	})

	b.hooksMu.Lock()
	defer b.hooksMu.Unlock()
	b.mu.Lock()
	b.attached++
	t.order, t.Private = b.attached, b.isPrivate(info)
	switch {
	case parent != nil:
		t.Tab, t.TabID, t.Private = parent.Tab, parent.TabID, parent.Private
	case t.Type == TypePage && t.Private:
		t.Tab = t
	case t.Type == TypePage:
		b.lastTab++
		t.Tab, t.TabID = t, b.lastTab
	}
	b.targets[t.ID] = t
	close(b.changed)
	b.changed = make(chan struct{})
	b.mu.Unlock()

	for _, h := range b.hooks {
		if h.Attached != nil {
			h.Attached(t)
		}
	}
	// Nothing here waits for an answer: a paused worker gives none, and a
	// command that fails must not leave its target paused.
	b.autoAttach(t.Session, t)
	t.Send(runtime.CommandRunIfWaitingForDebugger, nil)
}

// detach forgets t and all that lived in it; Chrome announces only the top.
func (b *Browser) detach(t *Target) {
	for _, child := range b.Targets() {
		if child.Parent == t {
			b.detach(child)
		}
	}
	b.hooksMu.Lock()
	defer b.hooksMu.Unlock()
	b.mu.Lock()
	delete(b.targets, t.ID)
	b.mu.Unlock()
	for _, h := range b.hooks {
		if h.Detached != nil {
			h.Detached(t)
		}
	}
	t.end(ErrDetached)
}

// discover starts attaching to every target, and keeps URLs and titles current.
func (b *Browser) discover(ctx context.Context) error {
	root := b.Root()
	On(root, target.TargetInfoChanged, func(e target.EventTargetInfoChanged) {
		if t := b.Target(e.TargetInfo.TargetID); t != nil {
			t.info.Store(e.TargetInfo)
		}
	})
	Send(root, target.SetDiscoverTargets, target.SetDiscoverTargetsParams{Discover: true})
	return b.autoAttach(root, nil).Wait(ctx, nil)
}
