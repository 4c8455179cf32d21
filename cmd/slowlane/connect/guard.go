package connect

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"slowlane/farm"
)

const devToolsOrigin = "devtools://devtools"

var (
	// ownNames are those under which a browser says in Sec-Fetch-Site who is asking. It does not under others that
	// lead here too, such as 0.0.0.0, or a name that an attacker's DNS has rebound.
	ownNames = []string{"127.0.0.1", "localhost", "::1"}
	// readOnlyPaths change nothing once the session is open.
	readOnlyPaths = []string{"/json", "/json/list", "/json/version", "/json/protocol"}
)

// checkCaller lets programs and DevTools in, and keeps web pages out.
func checkCaller(r *http.Request, sessionIsOpen bool) error {
	if !slices.Contains(ownNames, strings.ToLower((&url.URL{Host: r.Host}).Hostname())) {
		return forbidden("the Host %.100q is not this machine's", r.Host)
	}
	if origins := r.Header.Values("Origin"); slices.Equal(origins, []string{devToolsOrigin}) {
		return nil
	} else if len(origins) > 0 {
		return forbidden("the Origin %.100q may not use this port", origins[0])
	}
	if r.Referer() != "" || !mayFetch(r, sessionIsOpen) { // An image or a link sends no Origin.
		return forbidden("a web page may not use this port")
	}
	return nil
}

// mayFetch judges Sec-Fetch-Site, which a page can neither change nor leave out.
func mayFetch(r *http.Request, sessionIsOpen bool) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "":
		return true
	case "none":
		// chromedriver sends this. So does a browser for an address that a person has opened, or a redirect from one.
		isBrowser := strings.HasPrefix(r.UserAgent(), "Mozilla/") || r.Header.Get("Sec-Fetch-Mode") == "navigate"
		return !isBrowser || sessionIsOpen && slices.Contains(readOnlyPaths, r.URL.Path)
	}
	return false
}

func forbidden(format string, args ...any) error {
	return farm.Errorf(http.StatusForbidden, farm.CodeForbiddenOrigin, format, args...).WithHint("Call 127.0.0.1 or localhost, from a program or from DevTools.")
}
