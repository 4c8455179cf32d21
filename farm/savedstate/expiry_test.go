package savedstate

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestExpiryWarning(t *testing.T) {
	const past, longPast, future, session = 1700000000, 1600000000.5, 1900000000, -1
	now := time.Unix(1800000000, 0)
	for _, c := range []struct {
		expires        []float64
		opened, listed string
	}{
		{nil, "", ""},
		{[]float64{session, future}, "", ""},
		{[]float64{past, longPast}, "have all expired, the last on 2023-11-14 22:13 UTC", "have all expired"},
		{[]float64{future, past}, `1 of 2 ("c1") have expired, the first on 2023-11-14`, "some have expired"},
		{[]float64{past, session, longPast}, `2 of 3 ("c0", "c2") have expired, the first on 2020-09-13`, "some have expired"},
		{[]float64{past, past, past, past, future}, `4 of 5 ("c0", "c1", "c2", ...)`, "some have expired"},
	} {
		var s State
		for i, expires := range c.expires {
			s.Cookies = append(s.Cookies, Cookie{Name: fmt.Sprint("c", i), Value: "secret", Expires: expires})
		}
		for _, pair := range [][2]string{{s.ExpiryWarning(now), c.opened}, {s.Expiry().Warning(now), c.listed}} {
			got, want := pair[0], pair[1]
			if !strings.Contains(got, want) || (got == "") != (want == "") || strings.Contains(got, "secret") {
				t.Errorf("%v: got %q, want %q", c.expires, got, want)
			}
		}
	}
}
