// Package weburl spells the parts of a web address as Chrome does, so that they can be compared.
package weburl

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"
)

var (
	hostName     = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
	defaultPorts = map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443"}
)

// DefaultPort is the port of a URL with this scheme that names none, or "".
func DefaultPort(scheme string) string { return defaultPorts[scheme] }

// Host spells a host name or an address, and reports whether it is one.
func Host(name string) (string, bool) {
	if ip := net.ParseIP(strings.Trim(name, "[]")); ip != nil {
		return ip.String(), true
	}
	host, err := idna.ToASCII(strings.ToLower(strings.TrimSuffix(name, ".")))
	return host, err == nil && len(host) <= 253 && hostName.MatchString(host)
}

// OriginOf is the origin of u, without a default port.
func OriginOf(u *url.URL) string {
	host := strings.ToLower(u.Hostname())
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is6() && !ip.Is4In6() {
		host = ip.String()
	} else if ascii, err := idna.ToASCII(host); err == nil {
		host = ascii
	}
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if port := strings.TrimLeft(u.Port(), "0"); u.Port() != "" && port != defaultPorts[u.Scheme] {
		host += ":" + cmp.Or(port, "0")
	}
	return u.Scheme + "://" + host
}

// Origin is OriginOf for the text of an http(s) URL, and "" for any other.
func Origin(address string) string {
	// Browsers allow paths that package url does not, and only the start matters.
	scheme, rest, _ := strings.Cut(address, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		rest = rest[:end]
	}
	u, err := url.Parse(scheme + "://" + rest)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(u.Host, "%") {
		return ""
	}
	return OriginOf(u)
}

// Site is an address's host, in lower case and without www.
func Site(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return strings.TrimPrefix(strings.ToLower(u.Hostname()), "www.")
}

// Domain returns the registrable domain of an http(s) or ws(s) URL, or its host if it has none, such as an
// address or localhost. For any other URL it returns "".
func Domain(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil || DefaultPort(u.Scheme) == "" {
		return ""
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if net.ParseIP(host) != nil {
		return host
	}
	if domain, err := publicsuffix.EffectiveTLDPlusOne(host); err == nil {
		return domain
	}
	return host
}
