package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"

	"slowlane/internal/plaintext"
)

// MaxRules bounds one list that a person writes.
const MaxRules = 4096

// Rule is an address, a CIDR range, a host name, *.DOMAIN or *, on every port or on one.
type Rule struct {
	addrs netip.Prefix
	name  string
	port  uint16
}

// Rules match what any of them matches.
type Rules []Rule

// ParseRules reads rules that are separated by commas or white space.
func ParseRules(lists ...string) (rules Rules, err error) {
	var texts []string
	for _, list := range lists { // one may be a file's content, as in --allow-net "$(cat rules.txt)"
		texts = append(texts, strings.FieldsFunc(string(plaintext.Decode([]byte(list))), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
	}
	for _, text := range texts {
		var r Rule
		if err := r.UnmarshalText([]byte(text)); err != nil {
			return nil, err
		}
		if rules = append(rules, r); len(rules) > MaxRules {
			return nil, fmt.Errorf("there are more than %d entries", MaxRules)
		}
	}
	return rules, nil
}

// UnmarshalText reads one rule.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	if *r, err = parseRule(string(text)); err != nil {
		// What stands before an @ may be a password.
		return fmt.Errorf("%.100q %w", text[strings.LastIndexByte(string(text), '@')+1:], err)
	}
	return nil
}

func parseRule(text string) (r Rule, err error) {
	if strings.Contains(text, "://") {
		return r, errors.New("is a URL: give its host alone")
	}
	if host, port, err := net.SplitHostPort(text); err == nil {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return r, errors.New("has no port from 1 to 65535 after its colon")
		}
		text, r.port = host, uint16(n)
	} else if len(text) > 2 && text[0] == '[' && text[len(text)-1] == ']' {
		text = text[1 : len(text)-1]
	}
	if a, err := netip.ParseAddr(text); err == nil {
		r.addrs = netip.PrefixFrom(plain(a), plain(a).BitLen())
		return r, nil
	}
	if strings.Contains(text, "/") {
		if r.addrs, err = netip.ParsePrefix(text); err != nil {
			return r, errors.New("is not a CIDR range such as 10.0.0.0/8")
		}
		if r.addrs = r.addrs.Masked(); r.addrs.Addr().Is4In6() {
			r.addrs = netip.PrefixFrom(r.addrs.Addr().Unmap(), r.addrs.Bits()-96)
		}
		return r, nil
	}
	r.name = text
	if text == "*" {
		return r, nil
	}
	domain, wild := strings.CutPrefix(strings.TrimSuffix(strings.ToLower(text), "."), "*.")
	if ascii, err := idna.Lookup.ToASCII(domain); err == nil {
		domain = ascii
	}
	if !validName(domain) || strings.Trim(domain, "0123456789.-") == "" {
		return r, errors.New("is not an address, a CIDR range, a host name or *.DOMAIN")
	}
	r.name = domain
	if wild {
		r.name = "*." + domain
	}
	return r, nil
}

// validName accepts a host name in lower case with no last dot.
func validName(name string) bool {
	return len(name) <= 253 && !slices.Contains(strings.Split(name, "."), "") && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}

func (r Rule) String() string {
	text := r.name
	if r.addrs.IsSingleIP() {
		text = r.addrs.Addr().String()
	} else if r.addrs.IsValid() {
		text = r.addrs.String()
	}
	if r.port != 0 {
		return net.JoinHostPort(text, strconv.Itoa(int(r.port)))
	}
	return text
}

// MarshalText writes what UnmarshalText reads.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (rules Rules) hasAddr(a netip.Addr, port uint16) bool {
	return slices.ContainsFunc(rules, func(r Rule) bool { return (r.port == 0 || r.port == port) && r.addrs.Contains(a) })
}

func (rules Rules) hasName(host string, port uint16) bool {
	host = strings.TrimSuffix(host, ".")
	return slices.ContainsFunc(rules, func(r Rule) bool {
		if r.name == "" || r.port != 0 && r.port != port {
			return false
		}
		// The zone of an address is any text, and so could end like a name.
		return r.name == "*" || r.name == host || r.name[0] == '*' && strings.HasSuffix(host, r.name[1:]) && validName(host)
	})
}
