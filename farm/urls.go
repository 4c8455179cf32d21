package farm

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"slowlane/internal/redact"
	"slowlane/internal/weburl"
)

// MaxURL is the longest URL that a request may name.
const MaxURL = 32 << 10

// CheckURL accepts the URLs that a browser may be sent to.
func CheckURL(raw string) error {
	u, err := url.Parse(raw)
	if err == nil && u.Port() != "" {
		_, err = strconv.ParseUint(u.Port(), 10, 16)
	}
	if err != nil && strings.Contains(raw, "@") {
		return Errorf(http.StatusBadRequest, CodeInvalidURL, "%.200q is not an http(s) URL", raw).
			WithHint("If it has a password, percent-encode that, or give it as auth.")
	}
	if err != nil || len(raw) > MaxURL || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return Errorf(http.StatusBadRequest, CodeInvalidURL, "%.200q is not an http(s) URL", raw).
			WithHint("Give a whole URL of at most %d characters that starts with http:// or https://.", MaxURL)
	}
	return nil
}

// CheckPageURL is CheckURL for a page that is to be loaded.
func CheckPageURL(raw string) error {
	if redact.WasRedacted(raw) {
		return Errorf(http.StatusBadRequest, CodeInvalidURL, "%.200q has had a secret taken out, and would load another page", raw).
			WithHint("Give the whole URL; observe tabs with secrets has a tab's. In a session, use back, reload or the link.")
	}
	return CheckURL(raw)
}

// ParseHost returns a host name or address as Chrome spells it.
func ParseHost(s string) (string, error) {
	s = strings.TrimSpace(s)
	host, valid := weburl.Host(strings.TrimPrefix(s, "*."))
	if !valid {
		return "", Invalid("%.200q is not a host", s).WithHint("Give a name such as stats.example, without a scheme or port.")
	}
	return host, nil
}

// ParseOrigin returns an http(s) origin as Chrome spells it.
func ParseOrigin(s string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(s))
	if err == nil && CheckURL(u.String()) == nil && endsAtItsHost(u) && !strings.Contains(u.Host, "*") {
		if _, err := ParseHost(u.Hostname()); err == nil {
			return weburl.OriginOf(u), nil
		}
	}
	return "", Invalid("%.200q is not an origin", s).WithHint("Give a scheme and a host, such as https://shop.example, with no path.")
}

// endsAtItsHost reports whether u has nothing but a scheme, a host and a port.
func endsAtItsHost(u *url.URL) bool {
	return u.User == nil && strings.Trim(u.RequestURI(), "/") == "" && u.Fragment == ""
}

// Route is the part of an address that says which page of a site it is: its path, and a # route.
func Route(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	path := strings.TrimSuffix(u.Path, "/")
	if fragment, _, _ := strings.Cut(u.Fragment, "?"); len(fragment) > 1 && strings.ContainsAny(fragment[:1], "/!") {
		path += "#" + strings.TrimSuffix(fragment, "/")
	}
	return path
}
