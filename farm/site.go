package farm

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/idna"

	"slowlane/internal/plaintext"
	"slowlane/internal/weburl"
)

// Limits of a Site.
const (
	maxHeaders     = 50
	maxHeaderBytes = 64 << 10
	maxHeaderHosts = 50
	maxMappedHosts = 200
	maxAuthBytes   = 4 << 10
	// MaxCABytes holds a whole system's bundle of authorities.
	MaxCABytes = 1 << 20
)

// SiteOptions say how to reach a site, and what to change of it. Sessions, audits and sweeps take the same.
type SiteOptions struct {
	Auth             *Auth             `json:"auth,omitempty" doc:"A username and a password, for the page's own origin and header_hosts"`
	HeaderHosts      []string          `json:"header_hosts,omitempty" doc:"More hosts that headers, auth and ignore_cert_errors are for, such as api.shop.example or *.shop.example"`
	CACert           string            `json:"ca_cert,omitempty" doc:"More certificate authorities to trust, as PEM text"`
	IgnoreCertErrors bool              `json:"ignore_cert_errors,omitempty" doc:"Accept any certificate from the page's own origin and header_hosts"`
	Hosts            map[string]string `json:"hosts,omitempty" doc:"Where to connect in place of a host, as in {\"shop.example\": \"10.0.0.7:8443\"}; at most 200"`
	Rules            []Rule            `json:"rules,omitempty" doc:"A list of rules, each with match and one action: block, hang, delay_ms, fail_percent, respond, replace or set_headers"`
	RecordingID      string            `json:"recording_id,omitempty" doc:"A recording, which then answers every request in the site's place"`
	TunnelID         string            `json:"tunnel_id,omitempty" doc:"A tunnel, whose ports on localhost are then those of the machine that opened it"`
}

// Auth is for HTTP's Basic and Digest authentication.
type Auth struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// Site is all that a request says of its site.
type Site struct {
	Headers map[string]string `json:"headers,omitempty"`
	SiteOptions
}

// IsEmpty reports whether s asks for nothing.
func (s Site) IsEmpty() bool {
	lists := len(s.Headers) + len(s.HeaderHosts) + len(s.Hosts) + len(s.Rules)
	s.Headers, s.HeaderHosts, s.Hosts, s.Rules = nil, nil, nil, nil
	return lists == 0 && reflect.ValueOf(s).IsZero()
}

// HasCredentials reports whether s sends the site anything that others must not get.
func (s Site) HasCredentials() bool { return len(s.Headers) > 0 || s.Auth != nil }

// TakeAuth returns a page's address without its user:password@, which becomes s's Auth.
func (s *Site) TakeAuth(page string) string {
	u, err := url.Parse(page)
	if err != nil || u.User == nil {
		return page
	}
	if password, _ := u.User.Password(); u.User.Username()+password != "" {
		s.Auth = &Auth{u.User.Username(), password}
	}
	// The rest stays as it was written.
	scheme, rest, _ := strings.Cut(page, "://")
	authority := rest[:strings.IndexAny(rest+"/", "/?#")]
	return scheme + "://" + rest[strings.LastIndex(authority, "@")+1:]
}

// Check refuses what no lease could do. Its errors begin with the field, and quote no secret.
func (s Site) Check() error {
	_, caErr := ParseAuthorities(s.CACert)
	_, hostsErr := ParseHostMap(s.Hosts)
	return cmp.Or(At(CheckHeaders(s.Headers), "headers"), CheckHeaderHosts(s.HeaderHosts), At(s.Auth.check(), "auth"),
		At(caErr, "ca_cert"), At(hostsErr, "hosts"), CheckRules(s.Rules))
}

func (a *Auth) check() error {
	switch {
	case a == nil:
		return nil
	case *a == Auth{}:
		return Invalid("it has neither a username nor a password").WithHint("Give both, or leave auth out.")
	case strings.Contains(a.Username, ":"):
		return Invalid("HTTP allows no colon in a username").WithHint("Give the password apart from it.")
	case len(a.Username)+len(a.Password) > maxAuthBytes || strings.ContainsFunc(a.Username+a.Password, unicode.IsControl):
		return Invalid("it is over %d KB, or has a line break or a control character", maxAuthBytes>>10).WithHint("Check how it was copied.")
	}
	return nil
}

// ParseAuthorities reads the certificates in PEM text, of which "" has none.
func ParseAuthorities(text string) (certificates []*x509.Certificate, err error) {
	refuse := func(format string, args ...any) ([]*x509.Certificate, error) {
		return nil, Errorf(http.StatusBadRequest, CodeInvalidCACert, format, args...).
			WithHint("Give the text from -----BEGIN CERTIFICATE----- to -----END CERTIFICATE-----. openssl x509 -inform der turns a binary file into that.")
	}
	if text == "" {
		return nil, nil
	} else if len(text) > MaxCABytes {
		return refuse("it is over %d MiB", MaxCABytes>>20)
	}
	// Pasted text is often indented, or has blank lines.
	lines := strings.FieldsFunc(string(plaintext.Decode([]byte(text))), func(r rune) bool { return r == '\n' || r == '\r' })
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	text = strings.Join(lines, "\n")
	if strings.Contains(text, "PRIVATE KEY-----") {
		return refuse("it holds a private key, which is to stay with its owner")
	}
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return refuse("its block %d is no certificate: %v", len(certificates)+1, err)
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) == 0 || len(certificates) < strings.Count(text, "-----BEGIN") {
		return refuse("it is not PEM, or is cut short")
	}
	return certificates, nil
}

// Place is a host and a port. A Port of 0 is any, or the same.
type Place struct {
	Host string
	Port uint16
}

// HostMap is a parsed SiteOptions.Hosts. A key's host may be *.DOMAIN.
type HostMap map[Place]Place

// ParseHostMap reads SiteOptions.Hosts.
func ParseHostMap(hosts map[string]string) (HostMap, error) {
	if len(hosts) > maxMappedHosts {
		return nil, Invalid("it has more than %d entries", maxMappedHosts).WithHint("Use *.shop.example for all of a domain's hosts.")
	}
	parsed := HostMap{}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		from, named := parsePlace(name)
		to, addressed := parsePlace(hosts[name])
		if !named || !addressed || strings.HasPrefix(to.Host, "*") {
			return nil, Invalid("%.100q cannot lead to %.100q", name, hosts[name]).
				WithHint("Give each as a host with an optional port, and no scheme or path: shop.example and 10.0.0.7:8443.")
		}
		if _, twice := parsed[from]; twice {
			return nil, Invalid("%.100q is given twice", name).WithHint("Case does not matter in a host name. Give each once.")
		}
		parsed[from] = to
	}
	return parsed, nil
}

func parsePlace(text string) (p Place, valid bool) {
	text = strings.TrimSpace(text)
	if host, isHost := weburl.Host(text); isHost { // as an IPv6 address is, with no brackets
		return Place{Host: host}, true
	}
	u := url.URL{Host: text}
	name, wild := strings.CutPrefix(u.Hostname(), "*.")
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16)
	p.Port = uint16(port)
	p.Host, valid = weburl.Host(name)
	if wild {
		p.Host = "*." + p.Host
	}
	return p, valid && err == nil && (port > 0 || u.Port() == "")
}

// Lookup says where a connection to a place goes. The most exact entry wins.
func (m HostMap) Lookup(asked Place) Place {
	name := strings.TrimSuffix(asked.Host, ".")
	for domain, more := name, true; more; name = "*." + domain {
		for _, port := range []uint16{asked.Port, 0} {
			if to, mapped := m[Place{name, port}]; mapped {
				return Place{to.Host, cmp.Or(to.Port, asked.Port)}
			}
		}
		_, domain, more = strings.Cut(domain, ".")
	}
	return asked
}

// HeaderScope says which requests get a caller's credentials.
type HeaderScope struct {
	// Page is the URL that was asked for.
	Page string
	// Hosts are more: shop.example, *.shop.example or shop.example:8443.
	Hosts []string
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

// bareHost is a URL's host as Chrome spells it.
func bareHost(u *url.URL) string {
	name, _ := idna.ToASCII(strings.ToLower(u.Hostname())) // what is wrong with a name matches no request
	return name
}

func portOf(u *url.URL) string {
	return cmp.Or(u.Port(), weburl.DefaultPort(u.Scheme))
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
