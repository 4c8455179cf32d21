package observe

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func TestRedact(t *testing.T) {
	for _, post := range []string{
		"user=kept&user%5Bpassword%5D=hunter2&next=kept",
		`{"user": "kept", "auth": {"Password": "hun\"ter2 hunter2"}, "next": "kept"}`,
		"--b\r\nContent-Disposition: form-data; name=\"pwd\"\r\n\r\nhunter2\r\n--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\nkept kept\r\n--b--",
	} {
		q := Request{
			URL: "https://ann:hunter2@shop.example/a@b", PostData: []byte(post),
			RequestHeaders: Headers{
				{"cookie", "a=hunter2; hunter2; b=x=hunter2"}, {"Proxy-Authorization", "hunter2"}, {"X-Api-Key", "hunter2"},
				{"X-CSRF-Token", "hunter2"}, {"Accept", "kept"},
			},
			ResponseHeaders: Headers{{"Set-Cookie", "a=hunter2; Path=/kept"}, {"Location", "//shop.example/"}, {"location", "http://ann:hunter2@a/"}},
		}
		redacted := q.Redact(nil)
		if shown := fmt.Sprintf("%s %v", exchange(&redacted), redacted.ResponseHeaders); strings.Contains(shown, "ter2") || strings.Count(shown, "kept") != 4 {
			t.Errorf("it must lose each secret and keep the rest:\n%s", shown)
		}
		if string(q.PostData) != post || q.RequestHeaders[1].Value != "hunter2" {
			t.Error("Redact changed the original")
		}
	}
}

func FuzzStrictURL(f *testing.F) {
	for _, path := range []string{"a b", "?q=[1]|{2}", "%", "%4", "%zz%41", "é"} {
		f.Add(path)
	}
	allowed := regexp.MustCompile(`^http://\[::1\]:80/([\w.~!$&'()*+,;=:@/?#-]|%[0-9A-Fa-f]{2})*$`)
	f.Fuzz(func(t *testing.T, path string) {
		raw := "http://[::1]:80/" + path
		got := strictURL(raw)
		want, err := url.PathUnescape(raw)
		if decoded, _ := url.PathUnescape(got); !allowed.MatchString(got) || err == nil && decoded != want {
			t.Errorf("strictURL(%q) = %q", raw, got)
		}
	})
}
