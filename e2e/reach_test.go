package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/testca"
)

func TestReachingASite(t *testing.T) {
	farmWide := testca.New()
	f := ft.Up(t, "--confine", "--allow-net", "127.0.0.1", "--log-level", "debug", "--site-ca", tempFile(t, "ca.pem", farmWide.PEM()),
		"--lighthouse", filepath.Join(ft.Root(), "node_modules", "lighthouse"))
	m := newTeam(t, f, "")
	t.Run("that is guarded", func(t *testing.T) { checkGuardedSite(t, m.in(t), "127.0.0.1") })
	t.Run("whose certificate is judged", func(t *testing.T) { testCertificates(t, m.in(t), farmWide) })
	t.Run("under rules", func(t *testing.T) { testRules(t, m.in(t)) })
	t.Run("with outages", func(t *testing.T) { testOutages(t, m.in(t)) })
	t.Run("with bad input", func(t *testing.T) { testBadSites(t, m.in(t), newTeam(t, f, `{"owner": "plain", "no_eval": true}`)) })
	t.Run("leaves its password nowhere", func(t *testing.T) {
		kept := f.Process.Output()
		ft.Must(t, filepath.WalkDir(f.DataDir, func(path string, _ os.DirEntry, _ error) error {
			data, _ := os.ReadFile(path) // A directory or a socket holds nothing.
			kept += string(data)
			return nil
		}))
		if !strings.Contains(kept, "sealed_site") || strings.Contains(kept, stagingPassword) {
			t.Errorf("of %d bytes of logs, records and artifacts, sealed: %v, in clear: %v", len(kept), strings.Contains(kept, "sealed_site"), strings.Contains(kept, stagingPassword))
		}
	})
}

// checkGuardedSite drives, forks, audits and sweeps a site at an address, which has a self-signed certificate and a password.
func checkGuardedSite(t *testing.T, m team, address string) {
	certificate := testca.Authority{}.Issue("staging.example", "other.localhost")
	site, trusted := serveStaging(t, address, certificate), testca.Authority{Certificate: certificate}.PEM()
	const page = "https://staging.example/"
	at := site.Listener.Addr().String()
	checkRequests := func(what string, paths ...string) {
		t.Helper()
		seen := site.take()
		for _, r := range seen {
			_, password, _ := r.BasicAuth()
			overHTTP1 := r.URL.Path == "/socket" || r.URL.Path == "/sitemap.xml"
			if own := r.Host == "staging.example"; (password == stagingPassword) != own || (r.Header.Get("X-Gate") == "open") != own || r.ProtoMajor != 2 && !overHTTP1 {
				t.Errorf("%s: %s %s%s came with %v", what, r.Proto, r.Host, r.URL, r.Header)
			}
		}
		for _, path := range paths {
			if countPath(seen, path) == 0 {
				t.Errorf("%s: nothing asked for %s", what, path)
			}
		}
	}

	s := mustGet(m.open(`{"ca_cert": %q, "auth": {"username": "ann", "password": %q}, "headers": {"X-Gate": "open"}, "hosts": {"staging.example": %q, "other.localhost": %[3]q}}`,
		trusted, stagingPassword, at))(t)
	wantText(t, "the session", m.do(s.ID, "navigate", page, "wait", allAnswered, "eval", "document.title"), "Staging")
	checkRequests("the session", "/from-page", "/from-DedicatedWorkerGlobalScope", "/from-SharedWorkerGlobalScope", "/from-ServiceWorkerGlobalScope", "/socket", "/third-party")

	var req farm.ForkRequest
	ft.Must(t, farm.Decode([]byte(`{"branches": [{"steps": [{"action": "navigate", "value": "https://staging.example/next.html?fork"}]}], "goal": {"text": "The next page"}}`), &req))
	m.do(s.ID, "navigate", page+"next.html")
	if fork := mustGet(m.Fork(t.Context(), s.ID, req))(t); fork.Winner == "" {
		t.Errorf("the fork gave %+v", fork)
	}
	checkRequests("the fork", "/next.html")

	if a := mustGet(m.audit(`{"session_id": %q, "url": %q, "cache": "warm"}`, s.ID, page))(t); len(a.Report.Problems) > 0 {
		t.Errorf("the session's audit has %v", a.Report.Problems)
	}
	if n := countPath(site.take(), "/style.css"); n != 1 {
		t.Errorf("over two loads, a file that may be cached was fetched %d times", n)
	}
	if _, err := m.audit(`{"session_id": %q, "url": "https://other.localhost/next.html"}`, s.ID); !farm.HasCode(err, farm.CodeHTTPError) {
		t.Errorf("the session's audit of another origin gave %v", err)
	}
	checkRequests("the session's audit of another origin", "/next.html")
	mustGet(m.Release(t.Context(), s.ID))(t)

	flags := []string{"--ca-cert", tempFile(t, "ca.pem", trusted), "--header", "X-Gate: open", "--hosts", "staging.example=" + at}
	out := t.TempDir()
	r := m.cli(slices.Concat([]string{"audit", "https://ann:" + stagingPassword + "@staging.example/next.html", "--json", "--out", out}, flags, unthrottled)...)
	if a := decodeAudit(t, r.Stdout); r.Code != 0 || a.Metadata.URL != page+"next.html" || strings.Contains(r.Stdout+r.Stderr, stagingPassword) {
		t.Errorf("the audit gave %+v", r)
	}
	checkRequests("the audit", "/next.html")

	plan, out := writePlan(t, fmt.Sprintf("sitemap: %ssitemap.xml\nauth: {username: ann, password: %s}\nca_cert: ca.pem\nruns: 1\nretries: 0\nnetwork: No Throttle\ncpu_rate: 1\n", page, stagingPassword))
	ft.Must(t, os.WriteFile(filepath.Join(filepath.Dir(plan), "ca.pem"), []byte(trusted), 0o600))
	if r := m.cli(append([]string{"sweep", plan, "--out", out}, flags[2:]...)...); r.Code != 0 || savedResults(t, out).Summary.Runs != 1 {
		t.Errorf("the sweep gave %+v", r)
	}
	checkRequests("the sweep", "/sitemap.xml", "/next.html")
}

func testCertificates(t *testing.T, m team, farmWide testca.Authority) {
	known, unknown := serveStaging(t, "127.0.0.1", farmWide.Issue()), serveStaging(t, "127.0.0.1", testca.New().Issue("other.localhost"))
	auth := fmt.Sprintf(`"auth": {"username": "ann", "password": %q}`, stagingPassword)

	s := mustGet(m.open(`{"url": %q, %s}`, unknown.URL, auth))(t)
	wantText(t, "an unknown authority", s.Warning, "ERR_CERT_AUTHORITY_INVALID")
	wantText(t, "a wrong name", m.do(s.ID, "navigate", "https://localhost:"+known.port), "ERR_CERT_COMMON_NAME_INVALID", "ca_cert")
	wantText(t, "the farm's authority, and no password for another origin", m.do(s.ID, "navigate", known.URL+"/third-party"), "200")
	_, err := m.audit(`{"url": %q, %s}`, unknown.URL, unthrottledJSON)
	if !farm.HasCode(err, farm.CodeBadCertificate) || !strings.Contains(farm.AsError(err).Hint, "ignore_cert_errors") {
		t.Errorf("its audit gave %v", err)
	}
	if seen := unknown.take(); len(seen) > 0 {
		t.Errorf("a site that is not trusted got %v", seen[0].Header)
	}

	s = mustGet(m.open(`{"ignore_cert_errors": true, %s}`, auth))(t)
	wantText(t, "any certificate", m.do(s.ID, "navigate", unknown.URL, "wait", allAnswered, "eval", "document.title"), "Staging")
	if countPath(unknown.take(), "/third-party") > 0 {
		t.Error("another host's bad certificate was accepted")
	}
	a := mustGet(m.audit(`{"session_id": %q, "url": "%s/next.html", "engine": "lighthouse"}`, s.ID, unknown.URL))(t)
	if a.Report.Metric("lcp").Value == nil {
		t.Errorf("Lighthouse gave %+v", a.Report)
	}
}

func testRules(t *testing.T, m team) {
	site := serveStaging(t, "127.0.0.1")
	s := mustGet(m.open(`{"url": %q, "custom_network": {"download": 200000}}`, site.URL))(t)
	m.do(s.ID, "wait", allAnswered)
	site.take()
	file := tempFile(t, "rules.yaml", `
- {match: /style.css, replace: [{find: teal, with: "rgb(1, 2, 3)"}]}
- {match: /blocked, block: true}
- {match: "http://mock.localhost:9/*", respond: {body: `+strings.Repeat("x", 100_000)+`}}
- {match: third-party, block: true}
- {match: /never, hang: true}`)
	ft.Must(t, os.WriteFile(file, bytes.ReplaceAll(mustGet(os.ReadFile(file))(t), []byte(":9/"), []byte(":"+site.port+"/")), 0o600))
	if r := m.cli("session", "rules", s.ID, "--rules", file); r.Code != 0 {
		t.Fatalf("%+v", r)
	}
	wantText(t, "a file that was cached", m.do(s.ID, "navigate", site.URL+"/?again", "wait", allAnswered, "eval", `getComputedStyle(document.querySelector("h1")).color`), "rgb(1, 2, 3)")
	wantText(t, "an answer across the link", m.do(s.ID, "eval",
		`(async () => { const t = performance.now(), r = await fetch("http://mock.localhost:`+site.port+`/"); return [(await r.text()).length, performance.now() - t > 450].join() })()`), "100000,true")
	wantText(t, "a blocked page", m.do(s.ID, "navigate", site.URL+"/blocked"), "ERR_BLOCKED_BY_CLIENT (rules[1] blocks it)")
	if n := countPath(site.take(), "/third-party"); n > 0 {
		t.Errorf("the third party was asked %d times", n)
	}
	wantText(t, "another site in the tab", m.do(s.ID, "navigate", "http://other.localhost:"+site.port+"/next.html", "eval", "document.title"), "Next")
	wantText(t, "the hits", m.cli("session", "rules", s.ID).Stdout, "replace /style.css: 1 hit, 1 replacement", "block /blocked: 1 hit\n", "block third-party: 1 hit\n", "hang /never: 0 hits")

	a := mustGet(m.audit(`{"session_id": %q, "url": %q, "rules": [{"match": "/app.js", "delay_ms": 700}]}`, s.ID, site.URL))(t)
	if rules := a.Report.Rules; len(rules) != 6 || rules[0].Hits != 1 || rules[1].Hits != 1 || rules[2].Hits != 0 {
		t.Errorf("the session's audit counts %+v", rules)
	}
	wantText(t, "its warnings", strings.Join(a.Report.Warnings, " "), "rules[5] (hang /never) never matched", "rules[4] blocks it")
	mustGet(m.Release(t.Context(), s.ID))(t)

	a = mustGet(m.audit(`{"url": "%s/next.html", "custom_network": {"latency": 600}, "cpu_rate": 1, "rules": [{"match": "/next.html", "delay_ms": 400}]}`, site.URL))(t)
	if ttfb := *a.Report.Metric(farm.MetricTTFB).Value; ttfb < 1000 {
		t.Errorf("a delay within the latency gives a TTFB of %g", ttfb)
	}

	plan, out := writePlan(t, fmt.Sprintf(`{urls: [%[1]s/, %[1]s/next.html], runs: 1, retries: 0, %s, rules: [{match: /style.css, block: true}, {match: /never, block: true}]}`, site.URL, unthrottledJSON))
	r := m.cli("sweep", plan, "--out", out)
	wantText(t, "the sweep", r.Stdout, "broken_page", "rules[0] blocks it", "rules[1] (block /never) never matched")
	if got := savedResults(t, out); r.Code != 1 || got.Rules[0].Hits != 1 || len(got.Warnings) != 1 {
		t.Errorf("the sweep exited with %d, counts %+v and warns %q", r.Code, got.Rules, got.Warnings)
	}
}

func testOutages(t *testing.T, m team) {
	site := serveStaging(t, "127.0.0.1")
	wantText(t, "a run that is too short", m.cli(append([]string{"audit", site.URL + "/next.html", "--outages", "600,5"}, unthrottled...)...).Stdout, "The run met no outage")
	for _, engine := range []string{"cdp", "link"} {
		s := mustGet(m.open(`{"url": "%s/next.html", "network_engine": %q}`, site.URL, engine))(t)
		wantText(t, "the conditions", m.cli("session", "emulate", s.ID, "--outages", "1,0.5").Stdout, "offline for 0.5 s of every 1")
		// It polls until it has seen the network go and come back twice.
		wantText(t, engine, m.do(s.ID, "eval", `(async () => {
			let seen = "", told = false;
			addEventListener("offline", () => told = true);
			while (!/F.*T.*F.*T/.test(seen)) {
				seen += await fetch("from-page").then(() => "T", () => "F");
				await new Promise((done) => setTimeout(done, 50));
			}
			return "the page was told: " + told;
		})()`), "told: true")
		m.cli("session", "emulate", s.ID, "--outages", "0,0")
		wantText(t, engine+" with none", m.do(s.ID, "eval", `(async () => {
			for (const until = Date.now() + 1200; Date.now() < until;) await fetch("from-page");
			return "online: " + navigator.onLine;
		})()`), "online: true")
		mustGet(m.Release(t.Context(), s.ID))(t)
	}
}

func testBadSites(t *testing.T, m, plain team) {
	const page = "http://127.0.0.1:7/"
	for _, c := range []struct {
		args []string
		code string
	}{
		{[]string{"--ca-cert", tempFile(t, "ca.der", "0\x82\x01\n")}, farm.CodeInvalidCACert},
		{[]string{"--ca-cert", tempFile(t, "empty.pem", "")}, farm.CodeInvalidCACert},
		{[]string{"--rules", "{match: /a, block: true, hang: true}"}, farm.CodeInvalidRule},
		{[]string{"--auth", stagingPassword}, farm.CodeInvalidRequest},
		{[]string{"--outages", "2,3"}, farm.CodeInvalidConditions},
	} {
		var failure farm.Error
		r := m.cli(append([]string{"session", "open", page, "--json"}, c.args...)...)
		if json.Unmarshal([]byte(r.Stdout), &failure) != nil || failure.Code != c.code || r.Code != 2 || strings.Contains(r.Stderr, stagingPassword) {
			t.Errorf("%v gave %+v, want %s", c.args, r, c.code)
		}
	}
	// The policy refuses this address before anything is dialled.
	if _, err := m.open(`{"hosts": {"shop.example": "127.0.0.2:8443"}}`); !farm.HasCode(err, farm.CodeEgressDenied) {
		t.Errorf("a denied mapping gave %v", err)
	}
	for request, code := range map[string]string{
		`{"rules": [{"match": "/*", "replace": [{"find": "a"}]}]}`: farm.CodeEvalDisabled, `{"outages": {"every_s": 2, "for_s": 1}}`: farm.CodeEmulationDisabled,
	} {
		if _, err := plain.open("%s", request); !farm.HasCode(err, code) {
			t.Errorf("%s gave %v, want %s", request, err, code)
		}
	}
	s := mustGet(plain.open(`{"rules": [{"match": "third-party", "block": true}]}`))(t)
	_, err := plain.SetRules(t.Context(), s.ID, farm.Rule{Match: "/*", Respond: &farm.RuleResponse{Body: "<script></script>"}})
	if kept := mustGet(plain.Rules(t.Context(), s.ID))(t); !farm.HasCode(err, farm.CodeEvalDisabled) || kept.Rules[0].Action != "block" {
		t.Errorf("a rule with a script gave %v, and left %+v", err, kept)
	}
}
