package farm

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/idna"

	"slowlane/internal/weburl"
)

// Limits of extra headers.
const (
	maxHeaders     = 50
	maxHeaderBytes = 64 << 10
	maxHeaderHosts = 50
)

// HeaderScope says which requests get a caller's headers, which are often credentials.
type HeaderScope struct {
	// Page is the URL that was asked for.
	Page string
	// Hosts are more: shop.example, *.shop.example or shop.example:8443.
	Hosts []string
}

var headerHost = regexp.MustCompile(`^((\*\.)?[\pL\d_-]+(\.[\pL\d_-]+)*|\[[\da-fA-F:.]+])(:\d{1,5})?$`)

// CheckHeaderHosts accepts the entries of header_hosts.
func CheckHeaderHosts(hosts []string) error {
	if len(hosts) > maxHeaderHosts {
		return Invalid("header_hosts has more than %d entries", maxHeaderHosts).WithHint("Use *.shop.example for all of a domain's hosts.")
	}
	for _, host := range hosts {
		if !headerHost.MatchString(host) {
			return Invalid("header_hosts: %.100q is not a host", host).WithHint("Write api.shop.example, *.shop.example or localhost:8080, with no scheme or path.")
		}
	}
	return nil
}

// Covers reports whether a request gets the headers. They follow a page from http to https, but never back.
func (s HeaderScope) Covers(request string) bool {
	page, err := url.Parse(s.Page)
	if err != nil {
		return false
	}
	to, err := url.Parse(request)
	if err != nil || page.Scheme == "https" && to.Scheme != "https" {
		return false
	}
	host := bareHost(to)
	upgraded := portOf(page) == "80" && to.Scheme == "https" && portOf(to) == "443"
	if host == bareHost(page) && (portOf(to) == portOf(page) || upgraded) {
		return true
	}
	return slices.ContainsFunc(s.Hosts, func(entry string) bool {
		listed := &url.URL{Host: strings.TrimPrefix(entry, "*")}
		name := bareHost(listed)
		return (host == name || strings.HasPrefix(name, ".") && strings.HasSuffix(host, name)) && cmp.Or(listed.Port(), portOf(to)) == portOf(to)
	})
}

// Names lists the host names, and the ends of those, that a covered request can have.
func (s HeaderScope) Names() (names []string) {
	if page, err := url.Parse(s.Page); err == nil {
		names = append(names, bareHost(page))
	}
	for _, entry := range s.Hosts {
		names = append(names, bareHost(&url.URL{Host: strings.TrimPrefix(entry, "*")}))
	}
	return names
}

// bareHost is a URL's host as Chrome spells it.
func bareHost(u *url.URL) string {
	name, _ := idna.ToASCII(strings.ToLower(u.Hostname())) // what is wrong with a name matches no request
	return name
}

func portOf(u *url.URL) string {
	return cmp.Or(u.Port(), weburl.DefaultPort(u.Scheme))
}

// CheckHeaders accepts the extra headers that Chrome can send. Its errors never quote a value, nor a name
// that is malformed, as it may be a whole header.
func CheckHeaders(headers map[string]string) error {
	size, seen := 0, map[string]bool{}
	for name, value := range headers {
		size += len(name) + len(value)
		lower := strings.ToLower(name)
		switch {
		case len(headers) > maxHeaders || size > maxHeaderBytes:
			return Invalid("headers are at most %d, and %d KB in all", maxHeaders, maxHeaderBytes>>10).WithHint("Drop some; cookies can come from state_id.")
		case !httpguts.ValidHeaderFieldName(name):
			return Invalid("a header has a name that HTTP does not allow").WithHint("A name has no spaces or colons, such as X-Token.")
		case !httpguts.ValidHeaderFieldValue(value):
			return Invalid("the header %.100q has a value that HTTP does not allow", name).WithHint("Remove its line breaks and control characters.")
		case seen[lower]:
			return Invalid("the header %.100q is given twice", lower).WithHint("Case does not matter in a name. Join the values with a comma.")
		case strings.HasPrefix(lower, "proxy-") || slices.Contains([]string{
			"connection", "content-length", "cookie2", "host", "keep-alive", "set-cookie", "te", "trailer", "transfer-encoding", "upgrade",
		}, lower):
			return Invalid("Chrome does not let the header %.100q be set", name).WithHint("Leave it out.")
		}
		seen[lower] = true
	}
	return nil
}
