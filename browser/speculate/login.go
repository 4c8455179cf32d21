package speculate

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"slowlane/browser/observe"
	"slowlane/browser/speculate/gate"
	"slowlane/farm"
	"slowlane/farm/savedstate"
)

const rotationNote = "the site replaces its login cookie as it is read, so branches act one at a time"

// rotatesLogin reports whether the parent has had a credential replaced by a request that branches may make too.
// Two that made it at once would both show the same one.
func (f *fork) rotatesLogin() bool {
	requests, _ := f.Observer.Network().Requests()
	return slices.ContainsFunc(requests, func(q observe.Request) bool {
		sent, _ := http.ParseCookie(q.RequestHeaders.Get("Cookie"))
		for _, set := range cookiesSetBy(q) {
			replaced := slices.ContainsFunc(sent, func(c *http.Cookie) bool { return c.Name == set.Name && c.Value != set.Value })
			if replaced && set.Value != "" && f.Keeper.IsCredential(set.Name, set.Value, set.HttpOnly) && f.scope.Allows(q.Method, q.URL) {
				return true
			}
		}
		return false
	})
}

func cookiesSetBy(q observe.Request) []*http.Cookie {
	header := http.Header{}
	for _, h := range q.ResponseHeaders {
		header.Add(h.Name, h.Value)
	}
	return (&http.Response{Header: header}).Cookies()
}

// syncLogin exchanges replaced credentials with the session. It needs the turn.
func (b *branch) syncLogin(ctx context.Context) {
	if b.login == nil {
		return
	}
	exchange := b.login.SyncCookies
	// A script gets a new token only by a write that the gate lets through.
	if sent := b.gate.Report().SentCount; sent > b.sentAtSync {
		exchange, b.sentAtSync = b.login.Return, sent
	}
	b.noteLoginError(exchange(ctx))
}

// closeLogin is the last syncLogin. It needs the turn.
func (b *branch) closeLogin() {
	if b.login == nil {
		return
	}
	b.noteLoginError(b.login.Close(b.life, b.gate.Report().SentCount > 0))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.login = nil
}

// collectLogins gives the session what the branches have renewed, before a commit uses its login.
func (f *fork) collectLogins(ctx context.Context) {
	f.mu.Lock()
	branches := f.branches
	f.mu.Unlock()
	for _, b := range branches {
		f.mu.Lock()
		login, g := b.login, b.gate
		f.mu.Unlock()
		switch {
		case login == nil:
		case g.Report().SentCount > 0:
			_ = login.Return(ctx) // A branch that is closing does this itself, and tells of a failure.
		default:
			_ = login.SyncCookies(ctx)
		}
	}
}

func (b *branch) noteLoginError(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.note("a login that branch " + b.id + " renewed may not have reached the session: " + err.Error())
	}
}

// parentPatience is how long a commit waits for the parked tab's storage.
const parentPatience = 5 * time.Second

// currentLogin is the session's state before a commit loads a page into it. If the parked tab has closed
// or does not answer, it is the snapshot's.
func (f *fork) currentLogin(ctx context.Context, from *boundary) *savedstate.State {
	ctx, cancel := context.WithTimeout(ctx, parentPatience)
	defer cancel()
	if now, _, err := f.Keeper.CaptureInPlace(ctx, f.parent); err == nil {
		return now
	}
	return from.state
}

// keepLogin fails, and gives the session its login back, if the fresh tab's page has erased it after
// the gate held back a write. That tab shares the session's cookies and storage.
func (f *fork) keepLogin(ctx context.Context, g *gate.Gate, before *savedstate.State) error {
	report := g.Report()
	i := slices.IndexFunc(report.HeldBack, func(q farm.GatedRequest) bool { return q.Reason == farm.ReasonWrite })
	if i < 0 {
		return nil
	}
	lost, err := f.Keeper.Reinstate(ctx, f.parent, before)
	if !lost {
		return nil // Storage that cannot be read is no reason to refuse a commit.
	}
	write := writeName(report.HeldBack[i].Method, report.HeldBack[i].URL)
	return cmp.Or[error](err, farm.Errorf(http.StatusConflict, farm.CodeLoginNeedsWrite, "the page signed out when %.200s was held back; the login has been put back", write).
		WithHint("Fork again, and commit with in: parent, or name that request in writes.allow."))
}
