package interact_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/browser/interact"
	"slowlane/farm"
)

// fixture is a driver on a real Chrome, and a site with the pages of testdata.
type fixture struct {
	*testing.T
	*interact.Driver
	browser *chrome.Browser
	site    chrometest.Site
}

func start(t *testing.T, page string) *fixture { return startWith(t, interact.Options{}, page) }

func startWith(t *testing.T, o interact.Options, page string) *fixture {
	t.Parallel()
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir("testdata")))
	mux.HandleFunc("/slow", func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(300 * time.Millisecond)
		fmt.Fprint(w, "Fetched")
	})
	mux.HandleFunc("/never", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.HandleFunc("/download", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Disposition", "attachment")
		fmt.Fprint(w, "data")
	})
	f := &fixture{T: t, site: chrometest.Serve(t, mux), browser: chrometest.Launch(t)}
	o.Dir = t.TempDir()
	f.Driver = interact.New(f.browser, o)
	t.Cleanup(f.Close)
	if page != "" {
		f.do(f.goTo(page))
	}
	return f
}

// private returns a second driver, in a private context of the same browser.
func (f *fixture) private() *fixture {
	id, dispose, err := f.browser.NewPrivateContext(chrometest.Context(f))
	chrometest.Must(f, err)
	other := *f
	other.Driver = interact.New(f.browser, interact.Options{Context: id, Dir: f.TempDir()})
	f.Cleanup(dispose)
	f.Cleanup(other.Close)
	return &other
}

func step(action, target, value string) farm.Step {
	return farm.Step{Action: action, Target: target, Value: farm.StepValue(value)}
}

func click(target string) farm.Step { return step("click", target, "") }

// briefly is for a step that is meant to run out of time.
func briefly(s farm.Step) farm.Step {
	s.TimeoutMs = 500
	return s
}

func (f *fixture) goTo(page string) farm.Step { return step("navigate", "", f.site.URL+"/"+page) }

func (f *fixture) run(request farm.StepsRequest) farm.StepsReply {
	f.Helper()
	reply, err := f.Driver.Run(chrometest.Context(f), request)
	chrometest.Must(f, err)
	return reply
}

// do runs steps that must succeed.
func (f *fixture) do(steps ...farm.Step) farm.StepsReply {
	f.Helper()
	reply := f.run(farm.StepsRequest{Steps: steps})
	if reply.Err() != nil {
		f.Fatal(reply)
	}
	return reply
}

// fail runs steps of which one must fail with this code and these words.
func (f *fixture) fail(code, words string, steps ...farm.Step) farm.StepsReply {
	f.Helper()
	reply := f.run(farm.StepsRequest{Steps: steps})
	if reply.Code != code || !strings.Contains(reply.Message, words) || reply.Hint == "" {
		f.Fatalf("want %s with %q, got:\n%s", code, words, reply)
	}
	return reply
}

// expect checks the JSON of an expression's value.
func (f *fixture) expect(expression, want string) {
	f.Helper()
	reply := f.run(farm.StepsRequest{Steps: []farm.Step{step("eval", "", expression)}, Snapshot: "none"})
	chrometest.Must(f, reply.Err())
	if got, _ := json.Marshal(reply.Results[0].Value); string(got) != want {
		f.Errorf("%s is %s, want %s", expression, got, want)
	}
}

func (f *fixture) snapshot(target, query string) string {
	f.Helper()
	text, err := f.Snapshot(chrometest.Context(f), 0, target, query)
	chrometest.Must(f, err)
	return text
}

// ref returns the ref on the line of a new snapshot that starts so.
func (f *fixture) ref(line string) string {
	f.Helper()
	return f.refIn(f.snapshot("", ""), line)
}

func (f *fixture) refIn(text, line string) string {
	f.Helper()
	m := regexp.MustCompile(`- ` + regexp.QuoteMeta(line) + ` \[ref=(e\d+)\]`).FindStringSubmatch(text)
	if m == nil {
		f.Fatalf("no ref for %s in:\n%s", line, text)
	}
	return m[1]
}

func (f *fixture) contains(text any, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(text), part) {
			f.Errorf("%q is missing from:\n%.3000v", part, text)
		}
	}
}

func (f *fixture) lacks(text any, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if strings.Contains(fmt.Sprint(text), part) {
			f.Errorf("%q should not be in:\n%.3000v", part, text)
		}
	}
}

func (f *fixture) equal(got, want string) {
	f.Helper()
	if got != want {
		f.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
