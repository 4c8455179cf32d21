package intercept

import (
	"cmp"
	"net/url"
	"strings"
	"sync"

	"slowlane/internal/clip"
	"slowlane/internal/weburl"
)

// What Chrome reports for the failures that an Interceptor causes.
const (
	netUnknownAuthority = "net::ERR_CERT_AUTHORITY_INVALID"
	netRefusedInHTTP1   = "net::ERR_RESPONSE_HEADERS_MULTIPLE_CONTENT_LENGTH"
	netRefusedInHTTP2   = "net::ERR_HTTP2_PROTOCOL_ERROR"
)

// NetRule is the error of a request that a rule has failed. It is followed by the rule.
const NetRule = "net::ERR_BLOCKED_BY_CLIENT"

// NetMissed is the error of a request that a recording has no answer to.
const NetMissed = "net::ERR_CACHE_MISS"

// Causes keeps why requests failed, which Chrome cannot be told. A cause is on record before Chrome hears of
// the failure. The zero value is ready, and safe for concurrent use.
type Causes struct {
	mu    sync.Mutex
	known map[string]string // by an origin for its certificate, and else by a URL
}

func withCause(netError, cause string) string { return netError + " (" + clip.Chars(cause, 200) + ")" }

func keyOf(u *url.URL) string {
	return clip.Bytes(weburl.OriginOf(u)+"/"+strings.TrimPrefix(u.Path, "/")+"?"+u.RawQuery, 2000)
}

func (c *Causes) note(key, netError string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known = remember(c.known, key, netError)
}

// Explain turns Chrome's error for a request into its cause, if an Interceptor had a hand in it.
func (c *Causes) Explain(u *url.URL, netError string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case strings.Contains(netError, netUnknownAuthority):
		return cmp.Or(c.known[strings.Replace(weburl.OriginOf(u), "wss:", "https:", 1)], netError)
	case strings.Contains(netError, netRefusedInHTTP1), strings.Contains(netError, netRefusedInHTTP2):
		return cmp.Or(c.known[keyOf(u)], netError)
	}
	return netError
}
