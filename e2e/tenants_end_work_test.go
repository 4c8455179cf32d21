package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// testEndWork revokes a token while a session, an audit and a sweep of its own each hold a browser.
func (l *sharedLab) testEndWork(t *testing.T) {
	var loading atomic.Int32
	site := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		loading.Add(1)
		defer loading.Add(-1)
		select { // The page never comes.
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(site.Close)
	wantLoading := func(n int32) {
		t.Helper()
		ft.Eventually(t, func() error {
			if got := loading.Load(); got != n {
				return fmt.Errorf("%d browsers wait for the page, want %d", got, n)
			}
			return nil
		})
	}
	leaked, other := l.tenant(t, `{"owner": "heidi"}`), l.tenant(t, `{"owner": "heidi"}`)
	its, kept := l.lease(t, leaked, farm.OpenRequest{}), l.lease(t, other, farm.OpenRequest{})
	audit := decodeAudit(t, l.call(t, leaked.Secret, "POST", "/v1/audits",
		`{"url": "`+site.URL+`/a", "cpu_rate": 1, "network": "No Throttle", "wait_s": 0}`).body)
	sweep := (&sharedLab{Farm: l.Farm, site: site.URL + "/s"}).sweep(t, leaked, 3)
	wantLoading(2)

	if r := l.CLI("token", "revoke", "--end-work", leaked.ID); r.Code != 0 || !strings.Contains(r.Stdout+r.Stderr, "sessions=1 audits=1 sweeps=1") {
		t.Fatalf("revoking gave %+v", r)
	}
	wantLoading(0)
	ft.Eventually(t, func() error {
		if list := mustGet(other.Sessions(t.Context(), farm.ListRequest{}))(t); len(list.Sessions) != 1 || list.Sessions[0].ID != kept.ID {
			return fmt.Errorf("the owner holds %+v, want only the other token's session", list)
		}
		return nil
	})
	for path, want := range map[string]string{"sessions/" + its.ID: `"released"`, "audits/" + audit.ID: `"token_revoked"`, "sweeps/" + sweep: `"cancelled"`} {
		if got := l.call(t, other.Secret, "GET", "/v1/"+path, "").body; !strings.Contains(got, want) {
			t.Errorf("%s is %.500s, want %s", path, got, want)
		}
	}
	wantCode(t, "the other token's session", l.call(t, other.Secret, "POST", "/v1/sessions/"+kept.ID+"/steps", evalStep), "")
}
