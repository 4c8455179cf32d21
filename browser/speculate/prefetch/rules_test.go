package prefetch

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestRobotsRules(t *testing.T) {
	for _, c := range []struct{ text, allowed, forbidden string }{
		{"User-agent: *\nDisallow: /\nAllow: /$", "/", "/private/ /a /?q"},
		{"User-agent: *\nDisallow: /*.pdf$ # papers\nDisallow: /a/*/b", "/x.pdf?v /x.pdfs /z/a/x/b", "/x.pdf /d/x.pdf.pdf /a/x/y/b/c"},
		{"User-agent: *\nDisallow: /über\nDisallow: /%7ejo\nDisallow: /a%2fb", "/uber /a/b", "/über/x /%c3%bcber /~jo /a%2Fb"},
		{"User-agent: *\nDisallow: /page\nAllow: /page\nDisallow: /pages/", "/page", "/pages/1"},
		{"Disallow: /early\nUser-agent: other\nDisallow: /\nUser-agent: *\nDisallow:", "/ /early", ""},
		{"User-agent: *\rDisallow: /\rUser-agent: x\rUSER-AGENT: Slowlane/1\rDisallow: /a\rUser-agent: slowlane\rDisallow: b", "/c", "/a /b"},
		{"User-agent: slow\nDisallow: /", "/a", ""},
		{"<html>Not found</html>", "/a", ""},
	} {
		for want, paths := range map[bool]string{true: c.allowed, false: c.forbidden} {
			for path := range strings.FieldsSeq(paths) {
				if u, _ := shop.Parse(path); parseRules(c.text).allows(u) != want {
					t.Errorf("%q: is %s allowed? Want %v", c.text, path, want)
				}
			}
		}
	}
}

func TestAPatternFitsAsItsRegularExpressionDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, path := rapid.StringMatching(`[ab/*]{0,6}\$?`).Draw(t, "pattern"), rapid.StringMatching(`[ab/]{0,8}`).Draw(t, "path")
		if want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*")).MatchString(path); fits(pattern, path) != want {
			t.Fatalf("want %v", want)
		}
	})
}

// FuzzRobots holds that no text before it undoes a group that forbids a page by name.
func FuzzRobots(f *testing.F) {
	f.Add("User-agent: *\nAllow: /*%4$\nCrawl-delay: 1e400\nCrawl-delay: NaN")
	f.Add("user-agent: slowlane\nallow: /\ncrawl-delay: Inf")
	f.Fuzz(func(t *testing.T, text string) {
		u := &url.URL{Path: "/" + strings.Repeat("x", 3*len(text))}
		r := parseRules(text + "\nUser-agent: slowlane\nDisallow: " + u.Path)
		if r.allows(u) || r.delay < 0 || r.delay > robotsLifetime {
			t.Errorf("got %+v", r)
		}
	})
}
