package safety

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// serveRotating serves a login whose token works once. Showing an old one ends the login.
func serveRotating(t *testing.T) (url string) {
	var mu sync.Mutex
	var token int
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir("testdata")))
	mux.HandleFunc("/large.js", func(w http.ResponseWriter, _ *http.Request) { // for which an audit replays the load
		fmt.Fprintf(w, "function unused() { return %q }", strings.Repeat("x", 100_000))
	})
	mux.HandleFunc("/refresh", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		cookie, _ := r.Cookie("rt")
		shown := cmp.Or(r.Header.Get("Authorization"), cmp.Or(cookie, &http.Cookie{}).Value)
		if !r.URL.Query().Has("first") && (token == 0 || shown != fmt.Sprint(token)) {
			token = 0
			http.Error(w, "signed out", http.StatusUnauthorized)
			return
		}
		token++
		if r.URL.Query().Get("in") == "cookie" {
			http.SetCookie(w, &http.Cookie{Name: "rt", Value: fmt.Sprint(token), HttpOnly: true})
		}
		fmt.Fprint(w, token)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

const checked = `{"action": "wait", "target": "#checked"}`

// wantSignedIn loads the page again. It has then been loaded that often in the session itself.
func (s session) wantSignedIn(page string, visits int) {
	s.t.Helper()
	reply := s.steps(`{"action": "navigate", "value": %q}, %s, {"action": "eval", "value": "[state.textContent, localStorage.visits].join()"}`, page, checked)
	if got, want := reply.Results[2].Value, fmt.Sprint("signed in,", visits*100); got != want {
		s.t.Errorf("the page says %v, want %s", got, want)
	}
}

func TestAnAuditLeavesItsSessionSignedIn(t *testing.T) {
	f := ft.Up(t, "--lighthouse", ft.Root()+"/node_modules/lighthouse")
	for name, options := range map[string]string{
		"cookie": `"runs": 2`, "cookie&warm": `"cache": "warm"`, "cookie&lighthouse": `"engine": "lighthouse"`,
		"local": `"runs": 1`, "session": `"runs": 2`, "indexed": `"runs": 1`,
	} {
		t.Run(name, func(t *testing.T) {
			page := serveRotating(t) + "/rotates.html?in=" + name
			s := open(t, f, page+"#sign-in")
			s.steps(checked)
			audit, err := f.RunAudit(t.Context(), decode[farm.StartAuditRequest](t, `{"session_id": %q, %s}`, s.id, options), func(farm.Progress) {})
			if err != nil || audit.State != "done" {
				t.Fatalf("%v: %+v", err, audit)
			}
			if cookies := s.steps(`{"action": "eval", "value": "document.cookie"}`).Results[0].Value; cookies != "seen=100" {
				t.Errorf("the session's other cookies are %v", cookies)
			}
			s.wantSignedIn(page, 2)
		})
	}
}

func TestAForkLeavesItsSessionSignedIn(t *testing.T) {
	f := ft.Up(t)
	const branch = `{"steps": [` + checked + `, {"action": "reload"}, ` + checked + `]}`
	for name, c := range map[string]struct {
		query, fork string
		commit      bool
	}{
		"dropped":       {"in=cookie&by=GET", `{"branches": [` + branch + `,` + branch + `,` + branch + `]}`, false},
		"committed":     {"in=cookie&by=GET", `{"strategy": "beam", "branches": [` + branch + `,` + branch + `]}`, true},
		"allowed write": {"in=local", `{"writes": {"allow": ["POST /refresh"]}, "branches": [` + branch + `]}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			page := serveRotating(t) + "/rotates.html?" + c.query
			s := open(t, f, page+"#sign-in")
			s.steps(checked)
			s.wantSignedIn(page, 2)
			fork, visits := s.fork("%s", c.fork), 3
			if c.commit {
				s.commit(fork, "")
				visits += 2
			} else {
				s.discard(fork)
			}
			s.wantSignedIn(page, visits)
		})
	}
	t.Run("erased by the commit's page", func(t *testing.T) {
		page := serveRotating(t) + "/rotates.html?in=named&erase"
		s := open(t, f, page+"#sign-in")
		s.steps(checked)
		s.wantSignedIn(page, 2) // with a newer token than the first
		fork := s.fork(`{"branches": [{"steps": [` + checked + `]}]}`)
		if _, err := f.Commit(t.Context(), s.id, fork.ID, farm.CommitRequest{BranchID: fork.Branches[0].ID}); !farm.HasCode(err, "login_needs_write") {
			t.Errorf("the commit gave %v", err)
		}
		s.wantSignedIn(page, 4)
	})
	t.Run("prefetched", func(t *testing.T) {
		site := serveRotating(t)
		page := site + "/rotates.html?in=cookie"
		s := open(t, f, page+"#sign-in")
		s.steps(checked)
		fork := s.fork(`{"branches": [{"steps": [{"action": "wait", "value": "500"}, {"action": "navigate", "value": "%s/refresh?in=cookie"}]}]}`, site)
		if shown := fork.Branches[0].Snapshot; strings.Contains(shown, "signed out") {
			t.Errorf("the branch shows %s", shown)
		}
		s.discard(fork)
		s.wantSignedIn(page, 2)
	})
}
