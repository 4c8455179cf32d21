package prefetch

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/internal/plaintext"
	"slowlane/internal/wildcard"
)

// robotName is the agent whose groups of a robots.txt are obeyed, or else those of *.
const robotName = "slowlane"

// rules are what a robots.txt asks of the prefetcher, by RFC 9309.
type rules struct {
	lines []rule
	delay time.Duration // Crawl-delay
}

type rule struct {
	allow   bool
	pattern string
}

func parseRules(text string) *rules {
	groups := map[string]*rules{}
	var named []*rules // those of the group that is being read
	naming := false
	for _, line := range strings.FieldsFunc(string(plaintext.Decode([]byte(text))), func(r rune) bool { return r == '\n' || r == '\r' }) {
		line, _, _ = strings.Cut(line, "#")
		key, value, _ := strings.Cut(line, ":")
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		switch key {
		case "user-agent":
			if !naming {
				named, naming = nil, true
			}
			agent, _, _ := strings.Cut(strings.ToLower(value), "/")
			if agent != robotName && agent != "*" {
				continue
			}
			if groups[agent] == nil {
				groups[agent] = &rules{}
			}
			if !slices.Contains(named, groups[agent]) {
				named = append(named, groups[agent])
			}
		case "allow", "disallow", "crawl-delay":
			naming = false
			for _, r := range named {
				r.add(key, value)
			}
		}
	}
	return cmp.Or(groups[robotName], groups["*"], &rules{})
}

func (r *rules) add(key, value string) {
	if key == "crawl-delay" {
		if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
			r.delay = farm.Seconds(min(seconds, robotsLifetime.Seconds()))
		}
	} else if value != "" {
		if value[0] != '/' && value[0] != '*' {
			value = "/" + value
		}
		r.lines = append(r.lines, rule{key == "allow", normalPath(value)})
	}
}

// allows follows the longest rule that fits. Of two as long, Allow counts.
func (r *rules) allows(u *url.URL) bool {
	path, best := normalPath(u.RequestURI()), rule{allow: true}
	for _, line := range r.lines {
		if more := len(line.pattern) - len(best.pattern); (more > 0 || more == 0 && line.allow) && fits(line.pattern, path) {
			best = line
		}
	}
	return best.allow
}

// fits reports whether path begins with pattern, in which * is any text and a last $ is the end.
func fits(pattern, path string) bool {
	pattern, toEnd := strings.CutSuffix(pattern, "$")
	if !toEnd {
		pattern += "*"
	}
	return wildcard.Match(pattern, path)
}

// normalPath spells alike what differs only in its percent-encoding.
func normalPath(path string) string {
	var b strings.Builder
	for i := 0; i < len(path); i++ {
		c, encoded := path[i], false
		if c == '%' && i+2 < len(path) {
			if n, err := strconv.ParseUint(path[i+1:i+3], 16, 8); err == nil {
				c, encoded, i = byte(n), true, i+2
			}
		}
		if c <= ' ' || c > '~' || c == '%' || encoded && strings.IndexByte(":/?#[]@!$&'()*+,;=", c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
