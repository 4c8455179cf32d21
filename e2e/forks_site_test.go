package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/writesite"
)

// forkLab is a farm and a site that counts writes.
type forkLab struct {
	farm *ft.Farm
	site *writesite.Site
	// soldOut makes /stock show only its first button, and /moving lead elsewhere.
	soldOut atomic.Bool
	// down makes /stock give no answer.
	down atomic.Bool
}

func newForkLab(t *testing.T) *forkLab {
	l := &forkLab{site: writesite.Start(t)}
	files := http.FileServer(http.Dir("testdata"))
	l.site.Mux.HandleFunc("/forks/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		files.ServeHTTP(w, r)
	})
	page := func(path string, body func(*http.Request) string) {
		l.site.Mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			fmt.Fprint(w, `<!doctype html><link rel="icon" href="data:,">`+body(r))
		})
	}
	page("/stock", func(*http.Request) string {
		button := `<button id="%s" onclick="fetch('/write/%[1]s', {method: 'POST'})">%[1]s</button>`
		if l.down.Load() {
			panic(http.ErrAbortHandler)
		}
		if l.soldOut.Load() {
			return fmt.Sprintf(button, "reserve")
		}
		return fmt.Sprintf(button, "reserve") + fmt.Sprintf(button, "pay") + fmt.Sprintf(button, "tip")
	})
	page("/timer", func(r *http.Request) string {
		return `<img src="/pixel" alt=""><button id="idle">Idle</button><script>
			setTimeout(() => fetch("/write/visit", {method: "POST"}).finally(() => document.body.id = "visited").catch(() => {}), ` + r.URL.Query().Get("ms") + `)</script>`
	})
	page("/account", func(*http.Request) string {
		return `<a href="/bye" data-method="delete" onclick="return false">Log out</a> <a href="/forks/item.html?mate">Tea</a>`
	})
	page("/heavy", func(*http.Request) string { return "<!--" + strings.Repeat("x", 2<<20) + "-->" })
	l.site.Mux.HandleFunc("/moving", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, map[bool]string{false: "/forks/item.html?tea", true: "/forks/item.html?coffee"}[l.soldOut.Load()], http.StatusFound)
	})
	l.farm = ft.Up(t)
	return l
}

// forking is a session under test.
type forking struct {
	observed
	site *writesite.Site
}

// open leases a session on a page of the site, with no write counted yet.
func (l *forkLab) open(t *testing.T, url string) forking {
	t.Helper()
	if strings.HasPrefix(url, "/") {
		url = l.site.URL + url
	}
	l.site.Reset()
	l.soldOut.Store(false)
	var trust string
	if strings.HasPrefix(url, "https:") { // The site has frames under its second name.
		trust = `, "ignore_cert_errors": true, "header_hosts": ["` + strings.Replace(l.site.SecureURL, "https://127.0.0.1", "localhost", 1) + `"]`
	}
	return forking{openObserved(t, l.farm, `{"url": %q%s}`, url, trust), l.site}
}

// in is the same session for a subtest.
func (s forking) in(t *testing.T) forking {
	s.t = t
	s.site.Reset()
	return s
}

func decoded[T any](t *testing.T, format string, args ...any) (v T) {
	t.Helper()
	ft.Must(t, farm.Decode(fmt.Appendf(nil, format, args...), &v))
	return v
}

func (s forking) fork(format string, args ...any) farm.Fork {
	s.t.Helper()
	f, err := s.f.Fork(s.t.Context(), s.ID, decoded[farm.ForkRequest](s.t, format, args...))
	ft.Must(s.t, err)
	return f
}

func (s forking) commit(f farm.Fork, req farm.CommitRequest) farm.CommitReply {
	s.t.Helper()
	reply, err := s.f.Commit(s.t.Context(), s.ID, f.ID, req)
	ft.Must(s.t, err)
	return reply
}

func (s forking) discard(f farm.Fork) farm.Fork {
	s.t.Helper()
	f, err := s.f.Discard(s.t.Context(), s.ID, f.ID)
	ft.Must(s.t, err)
	return f
}

func (s forking) eval(script string) any {
	s.t.Helper()
	return s.steps(evals(script)).Results[0].Value
}

// ref finds an element in a snapshot.
func (s forking) ref(snapshot, element string) string {
	s.t.Helper()
	_, after, found := strings.Cut(snapshot, element+" [ref=")
	if !found {
		s.t.Fatalf("there is no %s in:\n%s", element, snapshot)
	}
	ref, _, _ := strings.Cut(after, "]")
	return ref
}

// wantWrites fails unless the site has had one write on each of these channels, and no other.
func (s forking) wantWrites(channels ...string) {
	s.t.Helper()
	want := map[string]int{}
	for _, c := range channels {
		want[c]++
	}
	s.site.Await(s.t, channels...)
	if got := s.site.Writes(); !maps.Equal(got, want) {
		s.t.Fatalf("the site has had the writes %v, not %v", got, want)
	}
}

func wantForkError(t *testing.T, err error, code, words string) {
	t.Helper()
	if !farm.HasCode(err, code) || !strings.Contains(err.Error(), words) || farm.AsError(err).Hint == "" {
		t.Errorf("got %#v; want %s with %q and a hint", err, code, words)
	}
}

func evals(script string) string { return fmt.Sprintf(`{"action": "eval", "value": %q}`, script) }

func clicks(targets ...string) string {
	for i, target := range targets {
		targets[i] = fmt.Sprintf(`{"action": "click", "target": %q}`, target)
	}
	return strings.Join(targets, ", ")
}

// branches writes a request's branches, each from its steps.
func branches(steps ...string) string {
	return `"branches": [{"steps": [` + strings.Join(steps, `]}, {"steps": [`) + `]}]`
}

// outcomes is each branch's state and steps, as "done 2, stopped 0".
func outcomes(f farm.Fork) string {
	var each []string
	for _, b := range f.Branches {
		each = append(each, fmt.Sprint(b.State, " ", b.StepsDone))
	}
	return strings.Join(each, ", ")
}
