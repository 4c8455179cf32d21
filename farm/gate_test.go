package farm

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slowlane/internal/weburl"
	"slowlane/internal/wildcard"
)

func TestForkNetworkRefusals(t *testing.T) {
	for request, want := range map[string]string{
		`{"writes": {"allow": ["post  /cart/* ", "*", "WSS://live.example"], "block_hosts": ["*.Stats.example"]}}`: "",
		`{"determinism": {"seed": 0, "clock": "Now", "crypto_origins": ["https://bücher.example/"]}}`:              "",
		`{"writes": {"allow": ["/a", "cart"]}}`:                                                   `writes.allow[1]: "cart" is not a pattern`,
		`{"writes": {"allow": [""]}}`:                                                             "not a pattern",
		`{"writes": {"allow": ["ftp://a.example/"]}}`:                                             "not a pattern",
		`{"writes": {"allow": ["wss://a.example/chat"]}}`:                                         "allowed by host",
		`{"writes": {"unsafe_gets": [` + strings.Repeat(`"/a",`, MaxGateRules) + `"/a"]}}`:        "has 101 entries",
		`{"writes": {"block_hosts": ["https://a.example"]}}`:                                      "not a host",
		`{"writes": {"respond": [{"match": "/a", "status": 99}]}}`:                                "status is 99",
		`{"writes": {"respond": [{"match": "/a", "headers": {"A": "1\r\nB: 2"}}]}}`:               `"A" is not valid`,
		`{"writes": {"shadow": [{"from": "https://a.example/shop", "to": "https://b.example"}]}}`: "not an origin",
		`{"writes": {"shadow": [{"from": "https://a.example", "to": "https://A.example:443"}]}}`:  "are both",
		`{"prefetch": {"rate_per_s": 51}}`:                                                        "rate_per_s is 51",
		`{"prefetch": {"urls": ["file:///a"]}}`:                                                   "prefetch.urls[0]",
		`{"determinism": {"clock": "noon"}}`:                                                      "determinism.clock",
		`{"determinism": {"timezone": "Mars/Base"}}`:                                              "Mars/Base",
		`{"determinism": {"crypto_origins": ["https://a.example"]}}`:                              "needs a seed",
		`{"determinism": {"seed": 1, "crypto_origins": ["https://*.example"]}}`:                   "not an origin",
	} {
		var n ForkNetwork
		if err := Decode([]byte(request), &n); err != nil {
			t.Fatal(err)
		}
		err := n.Validate()
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || AsError(err).Hint == "" || AsError(err).Status != 400) {
			t.Errorf("%.100s: got %v, want %q", request, err, want)
		}
	}
}

func TestGlobAgreesWithRegexp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, s := rapid.StringMatching(`[ab*]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab]{0,8}`).Draw(t, "text")
		if want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(s); wildcard.Match(pattern, s) != want {
			t.Fatalf("want %v", want)
		}
	})
}

// FuzzRequestPattern holds that a pattern with a plain host fits no other host.
func FuzzRequestPattern(f *testing.F) {
	f.Add("/*", "https://b.example/a.example/")
	f.Fuzz(func(t *testing.T, path, request string) {
		p, err := ParseRequestPattern("https://a.example/" + path)
		u, urlErr := url.Parse(request)
		if err == nil && urlErr == nil && p.Matches("POST", u) && weburl.OriginOf(u) != "https://a.example" {
			t.Errorf("%q fits %q", path, request)
		}
	})
}
