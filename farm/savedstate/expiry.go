package savedstate

import (
	"fmt"
	"strings"
	"time"
)

// maxNamedCookies bounds the cookies that a warning names.
const maxNamedCookies = 3

// Expiry says when a state's cookies expire. It holds no secret, so a list can use it without opening the state.
type Expiry struct {
	// First is zero if no cookie expires.
	First time.Time `json:"first,omitzero"`
	// Last is zero if there is a session cookie, which never expires in a saved state.
	Last time.Time `json:"last,omitzero"`
}

// expiresAt is zero for a session cookie.
func (c Cookie) expiresAt() time.Time {
	if c.Expires <= 0 {
		return time.Time{}
	}
	return time.Unix(int64(min(c.Expires, lastExpiry)), 0).UTC()
}

func passed(expiry, now time.Time) bool { return !expiry.IsZero() && !now.Before(expiry) }

// Expiry sums up when the state's cookies expire.
func (s *State) Expiry() Expiry {
	var e Expiry
	hasSessionCookie := false
	for _, c := range s.Cookies {
		at := c.expiresAt()
		if at.IsZero() {
			hasSessionCookie = true
			continue
		}
		if e.First.IsZero() || at.Before(e.First) {
			e.First = at
		}
		if at.After(e.Last) {
			e.Last = at
		}
	}
	if hasSessionCookie {
		e.Last = time.Time{}
	}
	return e
}

// Warning says that all or some cookies have expired by now, or is "" if none has.
func (e Expiry) Warning(now time.Time) string { return e.warning(now, "some") }

// ExpiryWarning is Expiry.Warning, with the number and the names of the cookies where only some have expired.
func (s *State) ExpiryWarning(now time.Time) string {
	var names []string
	for _, c := range s.Cookies {
		if passed(c.expiresAt(), now) {
			names = append(names, fmt.Sprintf("%.40q", c.Name))
		}
	}
	count := len(names)
	if count > maxNamedCookies {
		names = append(names[:maxNamedCookies], "...")
	}
	return s.Expiry().warning(now, fmt.Sprintf("%d of %d (%s)", count, len(s.Cookies), strings.Join(names, ", ")))
}

func (e Expiry) warning(now time.Time, which string) string {
	const layout = "2006-01-02 15:04 UTC"
	switch {
	case passed(e.Last, now):
		return fmt.Sprintf("The saved login's cookies have all expired, the last on %s. Sign in and save it again.", e.Last.Format(layout))
	case passed(e.First, now):
		return fmt.Sprintf("Of the saved login's cookies, %s have expired, the first on %s. It may be signed out.", which, e.First.Format(layout))
	}
	return ""
}
