package farm

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"slowlane/internal/plaintext"
	"slowlane/internal/redact"
	"slowlane/internal/weburl"
	"slowlane/internal/wildcard"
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

// RequestPattern is a parsed pattern of a WritePolicy. Each part of a URL is matched on its
// own, so that a * in the host cannot be satisfied by another host's path.
type RequestPattern struct {
	method, scheme, host, path string
	// query says that the pattern has one. Without, it takes any.
	query bool
}

var (
	patternForm = regexp.MustCompile(`^(?:([A-Za-z-]+|\*)\s+)?(?:([A-Za-z]+|\*)://([^/?#@\s]+))?([/*][^#\s]*)?$`)
	schemes     = []string{"*", "http", "https", "ws", "wss"}
)

// ParseRequestPattern reads "[METHOD ]URL".
func ParseRequestPattern(s string) (RequestPattern, error) {
	m := patternForm.FindStringSubmatch(strings.TrimSpace(string(plaintext.Decode([]byte(s)))))
	knownScheme := m != nil && (m[2] == "" || slices.Contains(schemes, strings.ToLower(m[2])))
	if !knownScheme || len(s) > maxPattern || m[3]+m[4] == "" {
		return RequestPattern{}, Invalid("%.200q is not a pattern", s).
			WithHint("Write an optional method and a URL or path, with * for any text: POST /cart/*, https://api.example/search.")
	}
	p := RequestPattern{method: strings.ToUpper(m[1]), scheme: strings.ToLower(m[2]), host: strings.ToLower(m[3]), path: m[4]}
	p.host = strings.TrimSuffix(p.host, ":"+weburl.DefaultPort(p.scheme))
	if ascii, err := idna.ToASCII(p.host); err == nil {
		p.host = ascii
	}
	if p.path == "" {
		p.path = "/*"
	}
	p.query, p.path = strings.Contains(p.path, "?"), unescape(p.path)
	return p, nil
}

// Socket reports whether the pattern is for WebSockets, which no other pattern matches.
func (p RequestPattern) Socket() bool { return p.scheme == "ws" || p.scheme == "wss" }

// Origin is the pattern's scheme and host.
func (p RequestPattern) Origin() string { return p.scheme + "://" + p.host }

// Matches reports whether a request fits the pattern.
func (p RequestPattern) Matches(method string, u *url.URL) bool {
	if some, _ := p.Reaches(u); !some || p.method != "" && !wildcard.Match(p.method, strings.ToUpper(method)) {
		return false
	}
	path := "/" + strings.TrimPrefix(u.Path, "/")
	if p.query {
		path += "?" + unescape(u.RawQuery)
	}
	return wildcard.Match(p.path, path)
}

func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

// hostAndPort is u's host as patterns name it: with no default port, and no dot at the end of its name.
func hostAndPort(u *url.URL) string {
	host := strings.TrimPrefix(weburl.OriginOf(u), u.Scheme+"://")
	return strings.Replace(strings.TrimSuffix(host, "."), ".:", ":", 1)
}

// Reaches reports whether some request to u's origin could fit the pattern, and whether every one would.
func (p RequestPattern) Reaches(u *url.URL) (some, every bool) {
	some = p.Socket() == (u.Scheme == "ws" || u.Scheme == "wss") && (p.host == "" || wildcard.Match(p.scheme, u.Scheme) && wildcard.Match(p.host, hostAndPort(u)))
	return some, some && strings.Trim(p.method, "*") == "" && (p.path == "/*" || p.path == "*")
}
