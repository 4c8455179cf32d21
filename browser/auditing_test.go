package browser

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/agent"
)

// auditLease runs an agent until the test ends, and leases it.
func auditLease(t *testing.T, req agent.LeaseRequest) agent.Ref {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	chrometest.Must(t, err)
	dir, err := os.MkdirTemp("", "agent")
	chrometest.Must(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		Run(t.Context(), Config{
			Listener: listener, Secret: "secret", Dir: dir, Chrome: os.Getenv("SLOWLANE_CHROME"),
			Lighthouse: "../node_modules/lighthouse", Logger: slog.New(slog.DiscardHandler),
		})
	})
	ref, ctx := agent.Ref{Addr: listener.Addr().String(), Secret: "secret", Protocol: agent.Protocol}, chrometest.Context(t)
	for status := (agent.Status{}); status.Browser == ""; {
		status, err = agent.Check.Call(ctx, ref, agent.CheckRequest{After: status.Seq, WaitS: 5})
		chrometest.Must(t, err)
	}
	req.SessionID, req.TTLS, req.IdleS = "s", 600, 600
	req.Egress.Open = true
	_, err = agent.Lease.Call(ctx, ref, req)
	chrometest.Must(t, err)
	return ref
}

func TestAuditOfASessionHasItsLoginAndConditionsAndLeavesItAsItWas(t *testing.T) {
	for engine, kinds := range map[string][]string{
		farm.EngineNative:     {"trace", "har"},
		farm.EngineLighthouse: {"trace", "har", "lighthouse_json", "lighthouse_html"},
	} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			site := chrometest.Serve(t, http.FileServer(http.Dir("testdata/audit")))
			ref := auditLease(t, agent.LeaseRequest{
				URL:        site.URL + "/account.html?login",
				Conditions: emulation.Conditions{Device: "mobile", CustomNetwork: &emulation.CustomNetwork{Latency: 700}},
			})
			state := func() string {
				reply, err := agent.State.Call(chrometest.Context(t), ref, agent.None{})
				chrometest.Must(t, err)
				return string(reply.State)
			}
			before := state()
			run, err := agent.Audit.Call(chrometest.Context(t), ref, agent.RunRequest{Engine: engine, Artifacts: true})
			chrometest.Must(t, err)

			m, lcp := run.Metadata, run.Report.Metric(farm.MetricLCP)
			if lcp.ElementContent != "member gold 3 visit 2 at 412" || *lcp.Value < 700 {
				t.Errorf("LCP is %q at %v ms", lcp.ElementContent, *lcp.Value)
			}
			if m.URL != site.URL+"/account.html" || m.Engine != engine || m.Device != "mobile" || m.FormFactor != "mobile" ||
				m.Conditions.Network.LatencyMs != 700 || m.Fidelity.Status == "" || (m.LighthouseVersion != "") != (engine == farm.EngineLighthouse) {
				t.Errorf("metadata %+v", m)
			}
			if after := state(); after != before || !strings.Contains(after, "visits") {
				t.Errorf("the session had %s, and has %s", before, after)
			}
			var got []string
			for _, file := range run.Report.Artifacts {
				got = append(got, file.Kind)
				content, err := ref.OpenFile(chrometest.Context(t), file.ID)
				chrometest.Must(t, err)
				data, err := io.ReadAll(content)
				chrometest.Must(t, err)
				_ = content.Close()
				if text := string(data); int64(len(data)) != file.SizeBytes || !strings.Contains(text, "account.html") ||
					!strings.HasPrefix(file.Kind, "lighthouse") && strings.Contains(text, "cookie-secret") {
					t.Errorf("the %s is empty, or holds the cookie", file.Kind)
				}
			}
			if !slices.Equal(got, kinds) {
				t.Errorf("artifacts %v", got)
			}
		})
	}
}

func TestBothAuditEnginesNameFailuresAlike(t *testing.T) {
	t.Parallel()
	closed := httptest.NewServer(nil)
	closed.Close()
	ref := auditLease(t, agent.LeaseRequest{})
	if _, err := agent.Audit.Call(chrometest.Context(t), ref, agent.RunRequest{}); !farm.HasCode(err, "no_page") {
		t.Errorf("a blank tab gave %v", err)
	}
	for _, engine := range []string{farm.EngineNative, farm.EngineLighthouse} {
		if _, err := agent.Audit.Call(chrometest.Context(t), ref, agent.RunRequest{URL: closed.URL, Engine: engine}); !farm.HasCode(err, "connection_refused") {
			t.Errorf("%s gave %#v", engine, err)
		}
	}
}

func TestAuditsOfOneLeaseTakeTurnsAndStartAfresh(t *testing.T) {
	t.Parallel()
	site := chrometest.Serve(t, http.FileServer(http.Dir("testdata/audit")))
	ref := auditLease(t, agent.LeaseRequest{Conditions: emulation.Conditions{Device: "desktop"}})
	var both sync.WaitGroup
	for cache, want := range map[string]string{farm.CacheCold: "visit 1 at 1350", farm.CacheWarm: "visit 2 at 1350"} {
		both.Go(func() {
			run, err := agent.Audit.Call(chrometest.Context(t), ref, agent.RunRequest{URL: site.URL + "/account.html", Cache: cache})
			if err != nil || !strings.HasSuffix(run.Report.Metric(farm.MetricLCP).ElementContent, want) || run.Metadata.FormFactor != "desktop" || run.Report.Artifacts != nil {
				t.Errorf("%s: %v, %+v", cache, err, run.AuditResult)
			}
		})
	}
	both.Wait()
}

func TestBothAuditEnginesJudgeAPageAlike(t *testing.T) {
	for _, engine := range []string{farm.EngineNative, farm.EngineLighthouse} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			site := chrometest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "text/html")
				if r.URL.Path == "/" {
					time.Sleep(2 * time.Second)
					_, _ = io.WriteString(w, "<script>location.replace('/app')</script>")
					return
				}
				w.WriteHeader(http.StatusNotFound)
				_, _ = io.WriteString(w, `<!doctype html><meta name=viewport content="width=device-width"><script src=/gone.js></script>
					<p style="height: 800px; background: wheat">An app</p><script>new PerformanceObserver(() => setTimeout(() =>
					document.body.style.marginTop = "350px", 50)).observe({type: "paint", buffered: true})</script>`)
			}))
			ref := auditLease(t, agent.LeaseRequest{Conditions: emulation.Conditions{Device: "mobile"}})
			run, err := agent.Audit.Call(chrometest.Context(t), ref, agent.RunRequest{URL: site.URL, Engine: engine, Expect: &farm.Expect{Status: 404}})
			chrometest.Must(t, err)
			r := run.Report
			lcp, cls := *r.Metric(farm.MetricLCP).Value, *r.Metric(farm.MetricCLS).Value
			if lcp < 2000 || cls < 0.2 || len(r.Problems) != 1 || r.Problems[0].URL != site.URL+"/gone.js" || run.Metadata.FinalURL != site.URL+"/app" {
				t.Errorf("LCP %v and CLS %v at %s, with %v", lcp, cls, run.Metadata.FinalURL, r.Problems)
			}
		})
	}
}
