package audit

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/emulation/intercept"
	"slowlane/emulation/link"
	"slowlane/farm"
)

// maxNavigations bounds the documents that one load may go through, as Chrome bounds HTTP redirects.
const maxNavigations = 20

// pageError is the error for a page that cannot be measured. Trying again will not help.
func pageError(code, hint, format string, args ...any) *farm.Error {
	return farm.Errorf(http.StatusUnprocessableEntity, code, format, args...).WithHint("%s", hint)
}

var errCrashed = pageError(farm.CodePageCrashed, "The page may use more memory than the browser has.", "the page crashed while it was measured")

var errHung = pageError(farm.CodePageHung, "Look for a script that never ends, or raise timeout_s if it is only slow.",
	"the page's main thread was still blocked when time ran out")

func errNoPaint(why string) error {
	return pageError(farm.CodeNoPaint, "Open the page in a session, and look at its screenshot and errors.", "the page never painted any content: %s", why)
}

func errNoAnswer(url string, after time.Duration) error {
	return pageError(farm.CodePageTimeout, "Check the server, or raise timeout_s.", "%.200s did not answer within %v", url, after)
}

func errNotPage(url, what string) error {
	return pageError(farm.CodeNotAPage, "Give the URL of an HTML page.", "%.200s is %s, not a page", url, what)
}

// networkError names the failure that Chrome reports as netError, such as net::ERR_NAME_NOT_RESOLVED,
// for a page's document.
func networkError(url, netError string) *farm.Error {
	code, what, hint := farm.CodePageUnreachable, "could not be loaded", "Check the URL, and that the farm may reach it (--allow-net)."
	switch has := func(part string) bool { return strings.Contains(netError, part) }; {
	case strings.HasPrefix(netError, chrome.NetDenied):
		code, what, hint = farm.CodeEgressDenied, "is denied by the egress policy", farm.EgressHint
	case strings.HasPrefix(netError, link.NetUpstream):
		hint = "Check the URL, and the farm's --upstream-proxy and --upstream-bypass."
	case strings.HasPrefix(netError, link.NetTunnel):
		return farm.ErrTunnelClosed("%.200s could not be loaded (%s)", url, netError)
	case strings.HasPrefix(netError, intercept.NetRule):
		hint = "Narrow the rule's match, so that it leaves the page itself alone."
	case strings.HasPrefix(netError, intercept.NetMissed):
		code, what, hint = farm.CodeNotRecorded, "is not in the recording", "Give the address that was recorded, or record this one."
	case has("opened the tunnel"):
		code, what, hint = farm.CodeConnectionRefused, "refused the connection", "Start the server, or check the port."
	case has("NAME_NOT_RESOLVED"), has("NAME_RESOLUTION"):
		code, what, hint = farm.CodeDNSFailure, "has a host name that does not resolve", "Check the name, and that the farm's DNS knows it."
	case has("CONNECTION_REFUSED"):
		code, what, hint = farm.CodeConnectionRefused, "refused the connection", "Check the port, and that the server runs where the farm's browsers can reach it."
	case has("ERR_CERT_"), has("ERR_SSL_"):
		code, what, hint = farm.CodeBadCertificate, "has no secure connection that Chrome trusts", farm.CertificateHint
	case has("TOO_MANY_REDIRECTS"):
		code, what, hint = farm.CodeRedirectLoop, "redirects without end", "A login may be missing: pass state_id or headers."
	case has("INTERNET_DISCONNECTED"):
		code, what, hint = farm.CodeOffline, "cannot be loaded offline", "Choose a network other than Offline."
	case has("TIMED_OUT"):
		code, what, hint = farm.CodePageTimeout, "did not answer", "Check the server."
	case has("UNSAFE_PORT"):
		hint = "Chrome refuses this port: serve the page on another."
	}
	return pageError(code, hint, "%.200s %s (%s)", url, what, netError)
}

// statusError is the error for a document that came with a status of 400 or more.
func statusError(url string, status int) *farm.Error {
	hint := fmt.Sprintf("Check the URL and the server. If the right page comes with this status, set expect.status to %d.", status)
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		hint = "The page may need a login: pass auth, headers or state_id, or audit a session that is logged in."
	}
	return pageError(farm.CodeHTTPError, hint, "%.200s answered with HTTP status %d", url, status)
}

// documents lists the requests that brought the tab a document, or are to. A navigation that a page
// begins and that is called off, such as a download, leaves the page in place.
func documents(requests []observe.Request) (found []*observe.Request) {
	for i := range requests {
		if q := &requests[i]; q.Navigation && q.RedirectURL == "" && !q.Canceled {
			found = append(found, q)
		}
	}
	return found
}

// documentFailure says why the newest of the tab's documents cannot be measured, if that is so.
func (r *run) documentFailure(requests []observe.Request) error {
	if slices.ContainsFunc(requests, func(q observe.Request) bool { return strings.Contains(q.Failure, networkChanged) }) {
		return ErrNetworkChanged // whichever request it was, the load is not the page's own
	}
	all := documents(requests)
	if len(all) == 0 {
		return nil
	}
	if len(all) > maxNavigations {
		return networkError(all[0].URL, "net::ERR_TOO_MANY_REDIRECTS")
	}
	q := all[len(all)-1]
	return LoadFailure{URL: q.URL, NetError: q.Failure, Status: q.Status, MIMEType: q.MimeType}.Err(r.Expect)
}

// LoadFailure is what an engine saw of a page's document.
type LoadFailure struct {
	URL         string
	NetError    string // as Browser.Explain gives it
	Status      int
	MIMEType    string
	Hung, Blank bool
}

// Err names the failure, the same for every engine. It is nil if nothing in f is one.
func (f LoadFailure) Err(expect farm.Expect) error {
	switch {
	case strings.Contains(f.NetError, networkChanged):
		return ErrNetworkChanged
	case f.Status >= 400 && f.Status != expect.Status:
		return statusError(f.URL, f.Status)
	case f.NetError == "net::ERR_ABORTED":
		return errNotPage(f.URL, "a download or an empty answer")
	case f.NetError != "":
		return networkError(f.URL, f.NetError)
	case f.MIMEType != "" && !slices.Contains([]string{"text/html", "application/xhtml+xml"}, f.MIMEType):
		return errNotPage(f.URL, f.MIMEType)
	case f.Hung:
		return errHung
	case f.Blank:
		return errNoPaint("it showed nothing in the time allowed")
	}
	return nil
}
