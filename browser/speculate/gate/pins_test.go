package gate

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"slowlane/browser/chrome"
	ct "slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
)

// sight is what testdata/pins/look.js sees at its first line.
type sight struct {
	Random             float64
	Now, Made          int64
	Text, Year, UUID   string
	Zone, Locale, Rest string
}

func (r *rig) testPins(t *testing.T) {
	r.site.Mux.Handle("/pins/", http.FileServer(http.Dir("testdata")))
	r.start(t, r.site.URL)
	look := func(_ *Gate, tab *chrome.Target) map[string]sight {
		ct.Navigate(t, tab, r.site.URL+"/pins/")
		return ct.Eval[map[string]sight](t, tab, "sights")
	}
	s := r.scope(t, fmt.Sprintf(`{"determinism": {"seed": 7, "clock": "2031-02-03T04:05:06Z", "timezone": "Asia/Tokyo", "locale": "de-DE", "crypto_origins": [%q]}}`, r.site.URL))
	first := look(r.branch(t, s, ""))
	want(t, "places seen", len(first), 3)
	for where, got := range first {
		want(t, where+" clock", [2]int64{got.Now, got.Made}, [2]int64{1927857906000, 1927857906000})
		want(t, where+" place", got.Zone+" "+got.Locale+" "+got.Year, "Asia/Tokyo de-DE 2031")
		want(t, where+" hour", strings.Contains(got.Text, "13:05:06"), true)
		want(t, where+" the rest of Date", got.Rest, "true true 5")
	}

	g, tab := r.commit(t, s)
	replay := look(g, tab)
	// The frame is of an origin that was not named.
	if first["frame"].UUID == replay["frame"].UUID {
		t.Error("crypto is seeded in another origin")
	}
	frame := replay["frame"]
	frame.UUID = first["frame"].UUID
	replay["frame"] = frame
	if diff := cmp.Diff(first, replay); diff != "" {
		t.Errorf("the commit differs from the branch:\n%s", diff)
	}
	ct.Must(t, g.Open(ct.Context(t)))
	want(t, "a page of the replay", look(g, tab)["page"], first["page"])
	g.Close()
	if after := look(g, tab)["page"]; after.Random == first["page"].Random || after.Now == first["page"].Now || after.UUID == first["page"].UUID {
		t.Errorf("a page after the commit is still pinned: %+v", after)
	}
	ct.Must(t, r.Browser.CloseTab(ct.Context(t), tab))

	_, err := r.Emulator.Apply(ct.Context(t), emulation.Change{Conditions: emulation.Conditions{ColorScheme: "dark"}, TabID: &r.parent.TabID})
	ct.Must(t, err)
	const dark = `matchMedia("(prefers-color-scheme: dark)").matches`
	_, tab = r.branch(t, r.scope(t, `{"determinism": {"timezone": "Asia/Tokyo"}}`), "")
	ct.Navigate(t, tab, r.site.URL)
	want(t, "a condition of the parent's tab, there and in a branch", [2]bool{ct.Eval[bool](t, r.parent, dark), ct.Eval[bool](t, tab, dark)}, [2]bool{true, false})
	_, err = r.Emulator.Apply(ct.Context(t), emulation.Change{Reset: true, TabID: &r.parent.TabID})
	ct.Must(t, err)

	other := look(r.branch(t, r.scope(t, `{"determinism": {"seed": 8}}`), ""))["page"]
	if other.Random == first["page"].Random || other.Random < 0 || other.Random >= 1 || other.Now == first["page"].Now || other.Zone == "Asia/Tokyo" {
		t.Errorf("another seed, and nothing else, gives %+v", other)
	}
}
