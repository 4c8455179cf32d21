package state

import (
	"context"
	"errors"
	"slices"

	"slowlane/farm/savedstate"
)

// maxSpent is how many of a cookie's earlier values are remembered.
const maxSpent = 16

type cookieKey struct{ name, domain, path, partition string }

func byKey(cookies []savedstate.Cookie) map[cookieKey]savedstate.Cookie {
	jar := map[cookieKey]savedstate.Cookie{}
	for _, c := range cookies {
		jar[cookieKey{c.Name, c.Domain, c.Path, c.PartitionKey}] = c
	}
	return jar
}

// sharedCookie is a cookie that the session and a copy both have.
type sharedCookie struct {
	// atHome and inCopy are its values when the two last agreed.
	atHome, inCopy string
	// spent are values that have been replaced. A response that is replayed may set one again.
	spent []string
}

func (s *sharedCookie) agree(value string) {
	s.spent = append(s.spent[max(0, len(s.spent)-maxSpent):], s.inCopy)
	s.atHome, s.inCopy = value, value
}

func shareCookies(atHome, given *savedstate.State) map[cookieKey]*sharedCookie {
	shared, home := map[cookieKey]*sharedCookie{}, byKey(atHome.Cookies)
	for key, cookie := range byKey(given.Cookies) {
		if original, both := home[key]; both {
			shared[key] = &sharedCookie{atHome: original.Value, inCopy: cookie.Value}
		}
	}
	return shared
}

// SyncCookies passes on, in both directions, the credentials that a server has replaced. The session's win.
func (c *Copy) SyncCookies(ctx context.Context) error {
	c.syncing.Lock()
	defer c.syncing.Unlock()
	return c.syncCookies(ctx, false)
}

// syncCookies needs syncing. byScripts includes the cookies that the copy's scripts have set.
func (c *Copy) syncCookies(ctx context.Context, byScripts bool) error {
	if len(c.cookies) == 0 {
		return nil
	}
	k := c.keeper
	homeList, homeErr := k.cookies(ctx, c.home.Context)
	copyList, copyErr := k.cookies(ctx, c.context)
	if err := errors.Join(homeErr, copyErr); err != nil {
		return err
	}
	homeJar, copyJar := byKey(homeList), byKey(copyList)
	var toHome, toCopy []savedstate.Cookie
	for key, shared := range c.cookies {
		home, copied := homeJar[key], copyJar[key]
		switch {
		case home.Value == "" || copied.Value == "": // One side has signed out, or has yet to be restored.
		case home.Value != shared.atHome:
			if k.IsCredential(home.Name, home.Value, home.HTTPOnly) {
				toCopy = append(toCopy, home)
			}
		case copied.Value != shared.inCopy && !slices.Contains(shared.spent, copied.Value) && c.cookieWasRotated(copied, shared.inCopy, byScripts):
			toHome = append(toHome, copied)
		}
	}
	if err := errors.Join(k.setCookies(ctx, c.home.Context, toHome), k.setCookies(ctx, c.context, toCopy)); err != nil {
		return err
	}
	for key, cookie := range byKey(slices.Concat(toHome, toCopy)) {
		c.cookies[key].agree(cookie.Value)
	}
	return nil
}

func (c *Copy) cookieWasRotated(now savedstate.Cookie, old string, byScripts bool) bool {
	c.mu.Lock()
	byServer := now.HTTPOnly || c.traffic.set[now.Name]
	c.mu.Unlock()
	return byServer && c.keeper.IsCredential(now.Name, now.Value, now.HTTPOnly) || byScripts && c.wasRotated(now.Name, old, now.Value)
}

// IsCredential reports whether a cookie may hold a login, and not a mere preference.
func (k *Keeper) IsCredential(name, value string, httpOnly bool) bool {
	return httpOnly || k.browser.Secrets.Field(name, value) != value
}
