package gate

import (
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"slowlane/browser/chrome"
	ct "slowlane/browser/chrome/chrometest"
	"slowlane/browser/emulate"
	"slowlane/browser/observe"
	"slowlane/farm"
	"slowlane/internal/writesite"
)

// rig is a Chrome as the lease agent sets it up, and a site that counts.
type rig struct {
	*Network
	site   *writesite.Site
	parent *chrome.Target
}

func newRig(t *testing.T) *rig {
	r := &rig{site: writesite.Start(t)}
	b := ct.Launch(t, r.site.TrustFlag, "--short-reporting-delay")
	emulator, recorder := emulate.New(b, slog.Default()), observe.NewRecorder(b, func(t *chrome.Target) bool { return !t.Private })
	r.Network, r.parent = New(Options{Browser: b, Emulator: emulator, Recorder: recorder}), ct.Tab(t, b)
	t.Cleanup(func() {
		requests, _ := recorder.Requests()
		for _, q := range requests {
			if t.Failed() && !strings.Contains(q.URL, "/write/") && !strings.Contains(q.URL, "held.invalid") && (q.Failure != "" || !q.Done()) {
				t.Logf("%s of a %s did not load: %s", q.URL, q.Source, q.Failure)
			}
		}
		b.Close()
		r.Close()
		_ = emulator.Close()
	})
	return r
}

// scope forks the parent with settings written as JSON.
func (r *rig) scope(t *testing.T, settings string) *Scope {
	t.Helper()
	var s farm.ForkNetwork
	ct.Must(t, farm.Decode([]byte(settings), &s))
	scope, err := r.NewScope(r.parent, s)
	ct.Must(t, err)
	t.Cleanup(scope.Close)
	return scope
}

func (r *rig) branch(t *testing.T, s *Scope, identity string) (*Gate, *chrome.Target) {
	t.Helper()
	g, err := s.NewContext(ct.Context(t), identity, nil)
	ct.Must(t, err)
	tab, err := r.Browser.NewTab(ct.Context(t), g.Context)
	ct.Must(t, err)
	return g, tab
}

func (r *rig) commit(t *testing.T, s *Scope) (*Gate, *chrome.Target) {
	t.Helper()
	tab, err := r.Browser.NewTab(ct.Context(t), r.parent.Context)
	ct.Must(t, err)
	g, err := s.GateTab(ct.Context(t), tab)
	ct.Must(t, err)
	return g, tab
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting for", what)
		}
	}
}

// unlisted returns the channels of the site that are not in a report's list.
func unlisted(list []farm.GatedRequest, channels []string) []string {
	return slices.DeleteFunc(slices.Clone(channels), func(channel string) bool {
		return slices.ContainsFunc(list, func(r farm.GatedRequest) bool {
			u, err := url.Parse(r.URL)
			return err == nil && strings.TrimPrefix(u.Path, "/write/") == channel
		})
	})
}

func awaitHeld(t *testing.T, g *Gate, channels ...string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log("not reported:", unlisted(g.Report().HeldBack, channels))
		}
	}()
	eventually(t, "the report", func() bool { return len(unlisted(g.Report().HeldBack, channels)) == 0 })
}

// noWrites first makes a write of the parent, which anything that leaked earlier would precede.
func (r *rig) noWrites(t *testing.T) {
	t.Helper()
	if !ct.Eval[bool](t, r.parent, `post("parent")`) {
		t.Error("the parent's write failed")
	}
	if writes := r.site.Writes(); len(writes) != 1 || writes["parent"] != 1 {
		t.Errorf("the server got %v, and should have the parent's write alone", writes)
	}
	r.site.Reset()
}

// start shows a page in the parent, and sets the site's counts to 0.
func (r *rig) start(t *testing.T, url string) {
	t.Helper()
	ct.Navigate(t, r.parent, url)
	eventually(t, "the parent's URL", func() bool { return strings.HasPrefix(r.parent.URL(), url) })
	r.site.Reset()
}

// page adds a page to the site. headers are names and values in turn.
func (r *rig) page(path, body string, headers ...string) {
	r.site.Mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		_, _ = io.WriteString(w, body)
	})
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
