package farm

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestGoalURLs(t *testing.T) {
	const page = "https://shop.example:8443/orders/12?paid=1#top"
	for pattern, want := range map[string]bool{
		page: true, "/orders/12": true, "/orders/*": true, "/orders/12?paid=1": true, "*paid=1*": true, "*#top": true, "https://shop.example*/orders/12": true,
		"/orders/1": false, "/orders": false, "/12": false, "/orders/12?paid=0": false, "http://shop.example*": false, "/*shop*": false,
	} {
		if g := (Goal{URL: pattern}); g.validate() != nil || g.MatchesURL(page) != want {
			t.Errorf("%s must be valid and give %v", pattern, want)
		}
	}
	for pattern, want := range map[string]bool{"post /orders/*": true, "/orders/*": true, "PUT /orders/*": false, "POST /cart": false} {
		if g := (Goal{Write: pattern}); g.validate() != nil || g.MatchesWrite(GatedRequest{Method: "POST", URL: page}) != want {
			t.Errorf("%s must be valid and give %v", pattern, want)
		}
	}
}

func FuzzStarsMatchAsARegexpDoes(f *testing.F) {
	for _, seed := range [][2]string{{"a*a", "a"}, {"*", ""}, {"a*b*ab", "abab"}, {"**x", "xx"}, {"", "a"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, s string) {
		re, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
		if got := matchesStars(pattern, s); err == nil && utf8.ValidString(s) && got != re.MatchString(s) {
			t.Errorf("%q on %q gives %v", pattern, s, got)
		}
	})
}

func TestPriorsAreBoundedAndFollowAChange(t *testing.T) {
	var r PriorRecord
	now := Now()
	for range 1000 {
		r.Learn(Lesson{Won: []string{"old"}, Lost: []string{"new"}}, now)
	}
	for range priorMemory {
		r.Learn(Lesson{Won: []string{"new"}, Lost: []string{"old"}}, now)
	}
	if r.Priors["new"].Chance() <= r.Priors["old"].Chance() {
		t.Errorf("after the site changed: %+v", r.Priors)
	}
	for i := range MaxPriors {
		r.Learn(Lesson{Won: []string{fmt.Sprint(i)}}, now.Add(time.Second))
	}
	if _, kept := r.Priors["new"]; kept || len(r.Priors) != MaxPriors {
		t.Errorf("%d are kept", len(r.Priors))
	}
	if r.Learn(Lesson{Won: []string{"late"}}, now.Add(PriorRetention+time.Hour)); len(r.Priors) != 1 {
		t.Errorf("%d outlived their time", len(r.Priors)-1)
	}
}
