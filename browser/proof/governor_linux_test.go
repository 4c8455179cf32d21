package proof

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"testing"

	ct "slowlane/browser/chrome/chrometest"
)

func TestGovernorSlowsEveryFirstScript(t *testing.T) {
	for _, name := range []string{"chromium-headless-shell", "chromium"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("SLOWLANE_CHROME", name)
			testEveryFirstScript(t)
		})
	}
}

func testEveryFirstScript(t *testing.T) {
	took := make(chan float64, 16)
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir("testdata/cpu")))
	mux.HandleFunc("/work.js", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/javascript")
		_, _ = io.WriteString(w, workScript)
	})
	mux.HandleFunc("/took", func(_ http.ResponseWriter, r *http.Request) {
		ms, _ := strconv.ParseFloat(r.FormValue("ms"), 64)
		took <- ms
	})
	site, l := ct.Serve(t, mux), newLease(t)

	// CPU time, so that a busy machine cannot raise the baseline.
	p, err := openProbe(ct.Context(t), l.browser, nil)
	ct.Must(t, err)
	baseline, err := p.time(ct.Context(t), "steady", 400)
	ct.Must(t, err)
	p.close()

	l.apply(`{"cpu_rate": 6}`)
	tab := ct.Tab(t, l.browser)
	for _, step := range []struct{ place, script string }{
		{"page", fmt.Sprintf(`location = "%s/first.html"`, site.URL)},
		{"dedicated worker", `new Worker("first.js")`},
		{"shared worker", `new SharedWorker("first.js")`},
		{"service worker", `navigator.serviceWorker.register("first.js")`},
		{"cross-site frame", fmt.Sprintf(`document.body.innerHTML = '<iframe src="%s/first.html">'`, site.OtherURL)},
		{"popup", `open("first.html", "", "noopener")`},
		{"page after a cross-site navigation", fmt.Sprintf(`location = "%s/first.html"`, site.OtherURL)},
	} {
		ct.Eval[any](t, tab, "void ("+step.script+")")
		select {
		case ms := <-took:
			t.Logf("%s: %.1fx", step.place, ms/baseline.cpu)
			if ms < 3*baseline.cpu {
				t.Errorf("%s: %.0f ms of work took only %.0f ms at 6x", step.place, baseline.cpu, ms)
			}
		case <-ct.Context(t).Done():
			t.Fatalf("%s did not report", step.place)
		}
	}
}
