package speculate

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"slowlane/browser/observe"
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
