package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"slowlane/farm"
	"slowlane/farm/client"
	ft "slowlane/internal/farmtest"
	"slowlane/queue"
)

// guardSite counts the connections that reach it.
type guardSite struct {
	url, addr   string
	connections atomic.Int32
}

func serveGuardSite(t *testing.T) *guardSite {
	s, server := &guardSite{}, httptest.NewUnstartedServer(http.FileServer(http.Dir("testdata/guard")))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	s.url, s.addr = server.URL+"/", server.Listener.Addr().String()
	return s
}

// visit navigates, and returns the page's title or the error.
func visit(t *testing.T, f *ft.Farm, session, url string) string {
	reply, err := f.Steps(t.Context(), session, farm.StepsRequest{Steps: []farm.Step{{Action: "navigate", Value: farm.StepValue(url)}}})
	if err != nil {
		return err.Error()
	}
	return reply.Title
}

func wantText(t *testing.T, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s: %q lacks %q", what, got, part)
		}
	}
}

// checkRawClients runs Puppeteer and Playwright. They reach page, and not elsewhere.
// differences holds what is not as for every client.
func checkRawClients(t *testing.T, f *ft.Farm, cdpURL, page, elsewhere string, differences map[string]string) {
	file := filepath.Join(t.TempDir(), "private.txt")
	ft.Must(t, os.WriteFile(file, []byte("the operator's"), 0o600))
	var got map[string]string
	f.Node(&got, "clients/guard.js", cdpURL, page, elsewhere, file)
	for _, want := range []map[string]string{differences, {
		"puppeteer file": "cdp_denied", "puppeteer proxy": "cdp_denied", "playwright file": "cdp_denied", "playwright proxy": "cdp_denied",
		"puppeteer load": "ok Guarded", "playwright load": "ok Guarded", "puppeteer no throttle": "ok ", "puppeteer trace": "ok true",
		"playwright route": "ok mocked", "playwright content": "ok sent",
	}} {
		for name, part := range want {
			wantText(t, name, got[name], part)
		}
	}
}

func startTCPRedis(t *testing.T) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ft.Must(t, err)
	addr = listener.Addr().String()
	ft.Must(t, listener.Close())
	_, port, _ := net.SplitHostPort(addr)
	ft.Start(t, nil, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir()).Await(`(?i)ready to accept`)
	return addr
}

func TestTheLocalDriverReachesYourServerButNotTheFarm(t *testing.T) {
	site, redis := serveGuardSite(t), startTCPRedis(t)
	f := ft.Up(t, "--redis", "redis://"+redis, "--warm", "0", "--allow-net", "*")
	ours, first := f.Lease(`{}`), f.URL()

	t.Run("ports", func(t *testing.T) {
		// Both come after the lease was given its policy.
		other := f.Lease(`{}`)
		f.Serve("api", "--redis", "redis://"+redis)

		store, err := queue.Open(t.Context(), "redis://"+redis, slog.New(slog.DiscardHandler))
		ft.Must(t, err)
		defer store.Close()
		record, err := store.Session(t.Context(), other.ID)
		ft.Must(t, err)
		var info struct{ CommandLine string }
		raw := dialCDP(t, other.CDPURL)
		raw.session = ""
		raw.call("SystemInfo.getInfo", nil, &info)
		proxy := regexp.MustCompile(`socks5://(\S+)`).FindStringSubmatch(info.CommandLine)[1]

		for url, why := range map[string]string{
			first + "/healthz": "the farm's own ports", f.URL() + "/healthz": "the farm's own ports", "http://" + redis: "the farm's own ports",
			"http://" + record.Agent.Addr: "a port of a lease", "http://" + proxy: "a port of a lease",
			strings.Replace(first, "127.0.0.1", "farm.localhost", 1) + "/healthz": "the farm's own ports",
		} {
			wantText(t, url, visit(t, f, ours.ID, url), "ERR_NETWORK_ACCESS_DENIED", why, "not even --allow-net")
		}
		wantText(t, "one's own server", visit(t, f, ours.ID, site.url), "Guarded")
	})

	t.Run("the admin's clients use the admin's files", func(t *testing.T) {
		closed := httptest.NewServer(nil)
		closed.Close()
		checkRawClients(t, f, ours.CDPURL, site.url, closed.URL, map[string]string{
			"puppeteer elsewhere": "ERR_CONNECTION_REFUSED", "playwright elsewhere": "ERR_CONNECTION_REFUSED",
			"puppeteer upload": "ok the operator's", "playwright download": "ok the report", "puppeteer throttle": "ok ", "playwright throttle": "ok ",
		})
	})

	t.Run("a tenant's do not, and need the grant to throttle", func(t *testing.T) {
		token, err := f.CreateToken(t.Context(), farm.TokenRequest{Owner: "team"})
		ft.Must(t, err)
		tenant, err := client.New(f.URL(), token.Secret)
		ft.Must(t, err)
		s, err := tenant.Open(t.Context(), farm.OpenRequest{WaitS: new(ft.Patience.Seconds())})
		ft.Must(t, err)
		checkRawClients(t, f, s.CDPURL, site.url, first, map[string]string{
			"puppeteer upload": "cdp_denied", "playwright download": "ENOENT",
			"puppeteer throttle": "emulation_disabled", "playwright throttle": "--allow-emulation",
		})
		ft.Eventually(t, func() error {
			if _, list := f.Request(http.MethodGet, "/v1/artifacts?session_id="+s.ID, ""); !strings.Contains(list, "report.txt") {
				return farm.Invalid("the download is not among %s", list)
			}
			return nil
		})
	})
}

// serveUpstream is an HTTP proxy that leads to one site, whatever it is asked for.
func serveUpstream(t *testing.T, credentials string, site *guardSite, asked *atomic.Value) (addr string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(credentials)) || r.Host != site.addr {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		asked.Store(r.Host)
		far, err := net.Dial("tcp", site.addr)
		if err != nil {
			return
		}
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(far, near)
			_ = far.Close()
		}()
		_, _ = io.Copy(near, far)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestPagesReachNeitherAWorkersAPINorItsCluster(t *testing.T) {
	f, front, cluster, site := ft.API(t), serveGuardSite(t), serveGuardSite(t), serveGuardSite(t)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	ft.Must(t, os.WriteFile(kubeconfig, []byte(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": "`+cluster.url+`"}}]}`), 0o600))
	f.Worker("--api-url", front.url, "--kubeconfig", kubeconfig, "--allow-net", "*", "--warm", "0")
	id := f.Lease(`{}`).ID
	for _, url := range []string{front.url, cluster.url} {
		wantText(t, url, visit(t, f, id, url), "ERR_NETWORK_ACCESS_DENIED", "the farm's own ports")
	}
	wantText(t, "another server", visit(t, f, id, site.url), "Guarded")
}

func TestAConfinedFarmSaysWhatItDeniesAndWhy(t *testing.T) {
	allowed, denied, proxied, unwanted := serveGuardSite(t), serveGuardSite(t), serveGuardSite(t), serveGuardSite(t)
	var asked atomic.Value
	upstream := serveUpstream(t, "me:proxy-password", proxied, &asked)
	f := ft.Up(t, "--chrome", "chromium", "--warm", "0", "--log-level", "debug", "--confine", "--allow-net", allowed.addr+", "+proxied.addr, "--allow-net", unwanted.addr,
		"--upstream-proxy", "http://me:proxy-password@"+upstream, "--upstream-bypass", allowed.addr)
	why := []string{"ERR_NETWORK_ACCESS_DENIED", "a loopback address", "--allow-net 127.0.0.1"}
	withPart := allowed.url + "?part=" + denied.url + "part.png"

	s := f.Lease(`{"url": "` + denied.url + `"}`)
	wantText(t, "the first load", s.Warning, why...)
	wantText(t, "a step", visit(t, f, s.ID, denied.url), why...)
	wantText(t, "an allowed page", visit(t, f, s.ID, withPart), "Guarded")
	_, waterfall := f.Request(http.MethodGet, "/v1/sessions/"+s.ID+"/observe/network_waterfall?query=/part.png", "")
	wantText(t, "the waterfall", waterfall, why...)

	wantText(t, "through the upstream proxy", visit(t, f, s.ID, proxied.url), "Guarded")
	if asked.Load() != proxied.addr {
		t.Errorf("the upstream proxy was asked for %v", asked.Load())
	}
	wantText(t, "what it refuses", visit(t, f, s.ID, unwanted.url), "--upstream-proxy answered with HTTP status 403")

	checkRawClients(t, f, s.CDPURL, allowed.url, denied.url, map[string]string{
		"puppeteer upload": "cdp_denied", "puppeteer throttle": "ok ", "puppeteer elsewhere": why[2], "playwright elsewhere": why[2],
	})
	raw := dialCDP(t, s.CDPURL)
	raw.session = ""
	var made struct{ BrowserContextID, TargetID, SessionID, ErrorText string }
	raw.call("Target.createBrowserContext", map[string]any{"proxyServer": ""}, &made)
	raw.call("Target.createTarget", map[string]any{"url": "about:blank", "browserContextId": made.BrowserContextID}, &made)
	raw.call("Target.attachToTarget", map[string]any{"targetId": made.TargetID, "flatten": true}, &made)
	raw.session = made.SessionID
	raw.call("Page.navigate", map[string]any{"url": denied.url}, &made)
	wantText(t, "a context with an empty proxy", made.ErrorText, why...)

	// No command names this file: the page does.
	file := filepath.Join(t.TempDir(), "private.html")
	ft.Must(t, os.WriteFile(file, []byte("<title>The operator's</title>"), 0o600))
	raw.call("Page.navigate", map[string]any{"url": "about:blank"}, nil)
	if got := raw.eval(`fetch("file://` + file + `").then(() => "read", () => "refused")`); got != "refused" {
		t.Errorf("a script's fetch of a file was %v", got)
	}
	raw.call("Runtime.evaluate", map[string]any{"expression": `window.popup = open("file://` + file + `"); location = "file://` + file + `"`, "userGesture": true}, nil)
	if got := raw.eval(`new Promise((done) => setTimeout(() => done(location.href + " " + (popup?.location.protocol ?? "about:")), 300))`); !strings.HasPrefix(got.(string), "about:blank") || !strings.HasSuffix(got.(string), " about:") {
		t.Errorf("a script went to %v", got)
	}

	// The command line would open a tunnel to them.
	_, body := f.Request(http.MethodPost, "/v1/audits", fmt.Sprintf(`{"url": %q}`, denied.url))
	wantText(t, "an audit", body, append(why, farm.CodeEgressDenied)...)
	_, body = f.Request(http.MethodPost, "/v1/audits", fmt.Sprintf(`{"url": %q, %s}`, withPart, unthrottledJSON))
	wantText(t, "an audit that lacks a part", body, append(why, "denied 1 of the page's requests")...)

	if n := denied.connections.Load() + unwanted.connections.Load(); n > 0 {
		t.Errorf("%d connections got through", n)
	}
	if strings.Contains(f.Process.Output(), "proxy-password") {
		t.Error("the log has the proxy's password")
	}
}

func TestALoneAPIFetchesSitemapsWhereItsWorkersPagesGo(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "<urlset><url><loc>http://"+r.Host+"/</loc></url></urlset>")
	}))
	defer site.Close()
	f := ft.API(t)
	plan := func(base string) string {
		_, reply := f.Request(http.MethodPost, "/v1/sweeps?dry_run=true", `{"sitemap": "`+base+`/sitemap.xml"}`)
		return reply
	}
	wantText(t, "with no worker", plan(site.URL), farm.CodeEgressDenied, "--allow-net 127.0.0.1")
	f.Worker("--warm", "0")
	wantText(t, "with a local worker", plan(site.URL), `"pages":1`)
	wantText(t, "the API itself", plan(f.URL()), farm.CodeEgressDenied, "the farm's own ports")
	confined := f.Worker("--warm", "0", "--confine")
	wantText(t, "with a confined worker too", plan(site.URL), farm.CodeEgressDenied)
	confined.Stop()
	wantText(t, "when that has left", plan(site.URL), `"pages":1`)
}

func TestBadEgressFlagsAreNamed(t *testing.T) {
	for flag, value := range map[string]string{"--allow-net": "10.0.0.0/40", "--upstream-bypass": "a b:c", "--upstream-proxy": "ftp://me:proxy-password@proxy.test"} {
		r := ft.Run(t, nil, ft.Binary(), "up", "--listen", "127.0.0.1:0", "--data-dir", ft.TempDir(t), flag, value)
		if r.Code != 2 || !strings.Contains(r.Stderr, flag+": ") || strings.Contains(r.Stderr, "proxy-password") {
			t.Errorf("%s %s: exit code %d, %s", flag, value, r.Code, r.Stderr)
		}
	}
}
