package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"slowlane/emulation/link"
	"slowlane/farm"
	"slowlane/farm/client"
	ft "slowlane/internal/farmtest"
)

func TestTheTunnel(t *testing.T) {
	f := ft.API(t, "--confine")
	first, firstURL := f.Process, f.URL()
	f.Serve("api", "--confine")
	f.Worker("--confine")
	m := newTeam(t, f, "")
	t.Run("carries a dev server", func(t *testing.T) { checkDevServer(t, m.in(t)) })
	t.Run("is its owner's alone", func(t *testing.T) { testTunnelScope(t, m.in(t), f) })
	t.Run("marks a run that it spoils", func(t *testing.T) { testSlowTunnel(t, m.in(t)) })
	t.Run("outlasts its replica, but its run does not", func(t *testing.T) {
		site, m := serveStaging(t, "127.0.0.1"), m.in(t)
		held := mustGet(m.via(firstURL, nil).OpenTunnel(t.Context(), mustGet(strconv.Atoi(site.port))(t)))(t)
		defer held.Close()
		s := mustGet(m.open(`{"url": "%s/next.html", "tunnel_id": %q}`, site.URL, held.ID))(t)
		go func() {
			<-site.held
			first.Kill()
		}()
		if _, err := m.audit(`{"url": "%s/held", "tunnel_id": %q, %s}`, site.URL, held.ID, unthrottledJSON); !farm.HasCode(err, farm.CodeTunnelClosed) {
			t.Errorf("the audit gave %v", err)
		}
		f.Serve("api", "--confine", "--listen", strings.TrimPrefix(firstURL, "http://"))
		wantText(t, "the session", m.do(s.ID, "navigate", site.URL, "wait", allAnswered, "eval", "document.title"), "Staging")
	})
}

// via is the team's client of another replica, or through another transport.
func (m team) via(url string, transport http.RoundTripper) *client.Client {
	return mustGet(client.NewWithTransport(url, strings.TrimPrefix(m.env[len(m.env)-1], "SLOWLANE_TOKEN="), transport))(m.t)
}

// checkDevServer audits, sweeps and drives a server on this machine's loopback, which the farm's pages cannot reach.
func checkDevServer(t *testing.T, m team) {
	site := serveStaging(t, "127.0.0.1")
	page := "http://localhost:" + site.port
	if _, err := m.audit(`{"url": %q}`, page); !farm.HasCode(err, farm.CodeEgressDenied) {
		t.Fatalf("without a tunnel: %v", err)
	}
	r := m.cli("audit", page, "--json", "--expect-text", allAnswered)
	if a := decodeAudit(t, r.Stdout); r.Code != 0 || a.Metadata.Tunnel == nil || a.Metadata.Tunnel.AddedMS > 0 {
		t.Errorf("the audit gave %.2000v", r)
	}

	plan, out := writePlan(t, fmt.Sprintf(`{sitemap: "%s/sitemap.xml", runs: 2, retries: 0, %s}`, page, unthrottledJSON))
	if r := m.cli("sweep", plan, "--out", out); r.Code != 0 || savedResults(t, out).Cells[0].Runs[1].Tunnel == nil {
		t.Errorf("the sweep gave %+v", r)
	}
	wantText(t, "a sweep that would outlive its tunnel", m.cli("sweep", plan, "--detach").Stderr, "cannot --detach")

	var got struct {
		Page, Edited string
		Rules        []farm.RuleHits
		Audit        struct{ Tunnel *farm.TunnelReport }
		Sweep        struct{ Passed bool }
	}
	r = ft.Run(t, m.env, "node", "clients/reach.js", page)
	if json.Unmarshal([]byte(r.Stdout), &got) != nil || !strings.Contains(got.Page, allAnswered) || !strings.Contains(got.Edited, "An edited page") ||
		len(got.Rules) != 1 || got.Rules[0].Hits != 1 || got.Audit.Tunnel == nil || !got.Sweep.Passed {
		t.Errorf("over MCP: %.4000v", r)
	}

	site.Close()
	if r := m.cli("audit", page, "--tunnel", site.port); r.Code != 3 || !strings.Contains(r.Stderr, "nothing listens on port "+site.port) {
		t.Errorf("a closed port gave %+v", r)
	}
}

func testTunnelScope(t *testing.T, m team, f *ft.Farm) {
	offered, private := serveStaging(t, "127.0.0.1"), serveStaging(t, "127.0.0.1")
	held := mustGet(m.OpenTunnel(t.Context(), mustGet(strconv.Atoi(offered.port))(t)))(t)
	s := mustGet(m.open(`{"tunnel_id": %q, "hosts": {"shop.example": "localhost:%s"}}`, held.ID, offered.port))(t)
	wantText(t, "a mapped name", m.do(s.ID, "navigate", "http://shop.example/next.html", "eval", "document.title"), "Next")
	wantText(t, "another port", m.do(s.ID, "navigate", private.URL), "a loopback address")
	wantText(t, "a session that did not ask", m.do(mustGet(m.open(`{}`))(t).ID, "navigate", offered.URL), "a loopback address")
	for name, other := range map[string]team{"another owner": newTeam(t, f, `{"owner": "other"}`), "the admin": {Client: f.Client, t: t}} {
		if _, err := other.open(`{"tunnel_id": %q}`, held.ID); !farm.HasCode(err, farm.CodeTunnelNotFound) {
			t.Errorf("%s got %v", name, err)
		}
	}
	if n := len(private.take()); n > 0 {
		t.Errorf("a port that was not offered got %d requests", n)
	}
	offered.Close()
	ft.Eventually(t, func() error { // The first connection after that may be reset.
		if got := m.do(s.ID, "navigate", offered.URL); !strings.Contains(got, "ERR_CONNECTION_REFUSED (nothing listens on port "+offered.port) {
			return fmt.Errorf("a closed port gave %s", got)
		}
		return nil
	})
	held.Close()
	if _, err := m.open(`{"tunnel_id": %q}`, held.ID); !farm.HasCode(err, farm.CodeTunnelNotFound) {
		t.Errorf("a closed tunnel gave %v", err)
	}
}

func testSlowTunnel(t *testing.T, m team) {
	site, way := serveStaging(t, "127.0.0.1"), mustGet(link.Listen(link.Options{}))(t)
	defer way.Close()
	way.SetShape(link.Shape{RTT: 100 * time.Millisecond})
	far := m.via(m.URL(), &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "socks5", Host: way.Addr()})})
	held := mustGet(far.OpenTunnel(t.Context(), mustGet(strconv.Atoi(site.port))(t)))(t)
	defer held.Close()
	for network, spoiled := range map[string]bool{"Slow 3G": false, "No Throttle": true} {
		got := mustGet(m.audit(`{"url": "%s/next.html", "tunnel_id": %q, "network": %q, "cpu_rate": 1}`, site.URL, held.ID, network))(t).Metadata
		if got.Tunnel.RTTMS < 100 || got.Tunnel.Spoiled != spoiled || (got.Tunnel.AddedMS >= 100) != spoiled || spoiled && !got.Fidelity.Contended() {
			t.Errorf("on %s: %+v, %+v", network, got.Tunnel, got.Fidelity)
		}
	}
}
