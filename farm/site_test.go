package farm

import (
	"cmp"
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"slowlane/internal/testca"
	"slowlane/internal/weburl"
)

func TestHeadersGoToThePagesOriginAndTheListedHosts(t *testing.T) {
	hosts := []string{"API.shop.example", "*.cdn.example", "localhost:8080", "bücher.example"}
	if err := CheckHeaderHosts(hosts); err != nil || CheckHeaderHosts([]string{"https://shop.example"}) == nil || CheckHeaderHosts([]string{"*"}) == nil {
		t.Errorf("hosts are judged wrongly: %v", err)
	}
	for _, c := range []struct {
		page, request string
		covered       bool
	}{
		{"https://Shop.example/", "https://shop.example:443/a", true},
		{"http://shop.example/", "https://shop.example/", true},
		{"https://shop.example/", "http://shop.example/", false},
		{"https://shop.example/", "https://blog.shop.example/", false},
		{"https://shop.example/", "https://shop.example:8443/", false},
		{"https://shop.example/", "https://api.shop.example/", true},
		{"https://shop.example/", "http://api.shop.example/", false},
		{"https://shop.example/", "https://a.b.cdn.example/", true},
		{"https://shop.example/", "https://evilcdn.example/", false},
		{"https://shop.example/", "https://xn--bcher-kva.example/", true},
		{"http://localhost:3000/", "http://localhost:8080/", true},
		{"http://localhost:3000/", "http://localhost:8081/", false},
	} {
		if got := (HeaderScope{c.page, hosts}).Covers(c.request); got != c.covered {
			t.Errorf("%s from %s: %v", c.request, c.page, got)
		}
	}
}

func TestASiteThatNoLeaseCouldServeIsRefusedByName(t *testing.T) {
	good := testca.New().PEM()
	for _, c := range []struct {
		site       any
		code, says string
	}{
		{`{"headers": {"X-A": "1\r\nX-B: 2"}}`, CodeInvalidRequest, "headers: "},
		{`{"headers": {"a b": "1"}}`, CodeInvalidRequest, "headers: "},
		{`{"headers": {"Host": "elsewhere"}}`, CodeInvalidRequest, "Host"},
		{`{"auth": {}}`, CodeInvalidRequest, "auth: "},
		{`{"auth": {"username": "a:b", "password": "hunter2"}}`, CodeInvalidRequest, "colon"},
		{`{"auth": {"username": "a", "password": "hunter2\n"}}`, CodeInvalidRequest, "line break"},
		{`{"auth": "a:hunter2"}`, CodeInvalidRequest, "auth must be an object"},
		{`{"ca_cert": "/etc/ca.pem"}`, CodeInvalidCACert, "not PEM"},
		{map[string]string{"ca_cert": good[:len(good)-40]}, CodeInvalidCACert, "cut short"},
		{map[string]string{"ca_cert": good + good[:200]}, CodeInvalidCACert, "cut short"},
		{map[string]string{"ca_cert": good + strings.ReplaceAll(good, "CERTIFICATE", "EC PRIVATE KEY")}, CodeInvalidCACert, "private key"},
		{`{"ca_cert": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"}`, CodeInvalidCACert, "block 1"},
		{`{"hosts": {"shop.example": "https://10.0.0.7"}}`, CodeInvalidRequest, "hosts: "},
		{`{"hosts": {"shop.example": "10.0.0.7:70000"}}`, CodeInvalidRequest, "hosts: "},
		{`{"hosts": {"shop.example": ""}}`, CodeInvalidRequest, "hosts: "},
		{`{"hosts": {"shop.example": "a", "SHOP.example": "b"}}`, CodeInvalidRequest, "twice"},
		{`{"rules": [{"match": "/a", "block": true}, {"match": "/a", "block": true, "delay_ms": 0}]}`, CodeInvalidRule, "rules[1]: a rule has one action, and this has block and delay_ms"},
		{`{"rules": [{"match": "/a", "block": false}]}`, CodeInvalidRule, "no action"},
		{`{"rules": [{"block": true}]}`, CodeInvalidRule, "not a pattern"},
		{`{"rules": [{"match": "/a", "fail_percent": 101}]}`, CodeInvalidRule, "0 to 100"},
		{`{"rules": [{"match": "/a", "delay_ms": -1}]}`, CodeInvalidRule, "delay_ms"},
		{`{"rules": [{"match": "/a", "replace": [{"with": "x"}]}]}`, CodeInvalidRule, "text to find"},
		{`{"rules": [{"match": "/a", "respond": {"status": 99}}]}`, CodeInvalidRule, "200 to 599"},
		{`{"rules": [{"match": "/a", "respond": {"status": 204, "body": "x"}}]}`, CodeInvalidRule, "no body"},
		{`{"rules": [{"match": "/a", "set_headers": {"Content-Length": "1"}}]}`, CodeInvalidRule, "Content-Length"},
		{`{"rules": [{"match": "/a", "set_headers": {"X-A": "1\nX-B: 2"}}]}`, CodeInvalidRule, "HTTP does not allow"},
		{map[string]any{"rules": []Rule{{Match: "/a", Respond: &RuleResponse{Body: strings.Repeat("x", maxRuleBytes)}}}}, CodeInvalidRule, "2 MiB"},
	} {
		text, isText := c.site.(string)
		if data, _ := json.Marshal(c.site); !isText {
			text = string(data)
		}
		var site Site
		err := Decode([]byte(text), &site)
		if err = cmp.Or(err, site.Check()); !HasCode(err, c.code) || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.100s gave %v, want %s with %q", text, err, c.code, c.says)
		}
	}
}

func TestAuthoritiesAreReadAsPeopleSaveThem(t *testing.T) {
	two := testca.New().PEM() + testca.New().PEM()
	for _, text := range []string{
		two, "\ufeff" + two, strings.ReplaceAll(two, "\n", "\r\n"), strings.ReplaceAll(two, "\n", "\n\n    "), "subject=CN = Corp\n" + strings.TrimSpace(two),
	} {
		if got, err := ParseAuthorities(text); len(got) != 2 {
			t.Errorf("%.60q gave %d, %v", text, len(got), err)
		}
	}
}

func TestTheMostExactEntryOfHostsWins(t *testing.T) {
	hosts, err := ParseHostMap(map[string]string{
		"Shop.example": "10.0.0.7:8443", "shop.example:80": "10.0.0.8", "*.example": "[fd00::1]:81", "*.cdn.example": "fd00::2", "10.1.1.1": "other.test",
	})
	for asked, want := range map[Place]Place{
		{"shop.example", 443}: {"10.0.0.7", 8443}, {"shop.example.", 80}: {"10.0.0.8", 80}, {"a.shop.example", 1}: {"fd00::1", 81},
		{"a.b.cdn.example", 443}: {"fd00::2", 443}, {"example", 80}: {"example", 80}, {"10.1.1.1", 80}: {"other.test", 80}, {"notexample", 1}: {"notexample", 1},
	} {
		if got := hosts.Lookup(asked); got != want {
			t.Errorf("%v led to %v, want %v (%v)", asked, got, want, err)
		}
	}
}

func FuzzTakeAuth(f *testing.F) {
	for _, page := range []string{"https://ann:p%40ss@shop.example/a@b?c=d@e", "http://a@b@shop.example", "http://@shop.example#@", "http://shop.example/:@"} {
		f.Add(page)
	}
	f.Fuzz(func(t *testing.T, page string) {
		if CheckURL(page) != nil {
			return
		}
		var site Site
		before, _ := url.Parse(page)
		after, err := url.Parse(site.TakeAuth(page))
		if password, _ := before.User.Password(); *cmp.Or(site.Auth, &Auth{}) != (Auth{before.User.Username(), password}) {
			t.Errorf("%q gave %v", page, site.Auth)
		}
		before.User = nil
		if err != nil || *after != *before {
			t.Errorf("%q became %v, %v", page, after, err)
		}
	})
}

func FuzzHostMap(f *testing.F) {
	f.Add("*.shop.example:443", "[::1]:8443", "a.shop.example")
	f.Fuzz(func(t *testing.T, name, address, asked string) {
		hosts, err := ParseHostMap(map[string]string{name: address})
		if got := hosts.Lookup(Place{asked, 443}); got != (Place{asked, 443}) {
			if _, valid := weburl.Host(got.Host); err != nil || !valid || got.Port == 0 {
				t.Errorf("%q led to %v", asked, got)
			}
		}
	})
}

func TestOnlyRulesThatCannotAddScriptPassWithoutTheGrant(t *testing.T) {
	for rule, may := range map[string]bool{
		`"block": true`: false, `"delay_ms": 5`: false, `"respond": {"status": 503}`: false, `"set_headers": {"Cache-Control": "no-store"}`: false,
		`"respond": {"body": "{}"}`: true, `"respond": {"body_base64": "eA=="}`: true, `"respond": {"status": 302, "headers": {"location": "/x"}}`: true,
		`"replace": [{"find": "<!--"}]`: true, `"set_headers": {"Content-Security-Policy": ""}`: true,
	} {
		var r Rule
		if err := Decode([]byte("{"+rule+"}"), &r); err != nil || r.MayAddScript() != may {
			t.Errorf("%s: %v, %v", rule, r.MayAddScript(), err)
		}
	}
}
