// Package guides follows each page of docs/guides word for word, with real browsers, against a shop on loopback.
package guides

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"html"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/sweep/results"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/faultsite"
	"slowlane/internal/testca"
)

func TestMain(m *testing.M) { ft.Main(m) }

type guide struct {
	name   string
	follow func(*testing.T, *reader)
}

// lanes run side by side, and take about as long as each other. A guide mostly waits for its slow network, so
// t.Parallel, with its one test for each core, would leave the machine idle.
var lanes = [][]guide{
	{{"prove-a-fix", proveAFix}},
	{{"gate-a-pull-request", gateAPullRequest}, {"nightly", nightly}},
	{{"why-slow", whySlow}, {"staging-and-laptop", stagingAndLaptop}, {"playwright", playwright}, {"agent", agent}, {"team-lab", teamLab}},
}

func TestTheGuides(t *testing.T) {
	var running sync.WaitGroup
	for _, lane := range lanes {
		running.Go(func() {
			for _, g := range lane {
				t.Run(g.name, func(t *testing.T) {
					r := newReader(t, "docs/guides/"+g.name+".md")
					g.follow(t, r)
					if len(r.blocks) > 0 {
						t.Errorf("the test leaves out %q", r.blocks)
					}
				})
			}
		})
	}
	running.Wait()
}

func TestEveryGuideIsFollowed(t *testing.T) {
	pages, err := os.ReadDir(filepath.Join(ft.Root(), "docs", "guides"))
	ft.Must(t, err)
	for _, page := range pages {
		if !slices.ContainsFunc(slices.Concat(lanes...), func(g guide) bool { return g.name+".md" == page.Name() }) {
			t.Errorf("no test follows %s", page.Name())
		}
	}
}

// shop serves a copy of testdata/shop/public. The reviews come from a slow server.
func shop(dir string) http.Handler {
	return faultsite.Delayed(http.FileServer(http.Dir(dir)), func(r *http.Request) time.Duration {
		if path.Base(r.URL.Path) == "reviews.js" {
			return 800 * time.Millisecond
		}
		return 0
	})
}

// serve returns the address of a server that lasts until the test ends.
func serve(t *testing.T, site http.Handler) string {
	server := httptest.NewServer(site)
	t.Cleanup(server.Close)
	return server.URL
}

// serveCheckout serves the reader's own copy of the shop, so that edits show at once.
func serveCheckout(t *testing.T, r *reader) string {
	return serve(t, shop(filepath.Join(r.dir, "public")))
}

// serveDevServer puts the checkout in the place of localhost:3000.
func serveDevServer(t *testing.T, r *reader) string {
	address := serveCheckout(t, r)
	port := address[strings.LastIndex(address, ":")+1:]
	r.swap("localhost:3000", "localhost:"+port)
	r.swap("--tunnel 3000", "--tunnel "+port)
	return "http://localhost:" + port
}

// serveRemoteFarm starts a farm whose pages cannot reach this machine, as if it were on another.
func serveRemoteFarm(t *testing.T, r *reader) {
	f := ft.Up(t, "--confine")
	token, err := f.CreateToken(t.Context(), farm.TokenRequest{Owner: "team", AllowEmulation: true})
	ft.Must(t, err)
	r.swap("https://slowlane.example", f.URL())
	r.swap("slt_yours", token.Secret)
}

// build makes the minified script of the orders page, and its source map.
func build(r *reader) {
	r.shell(0, "node_modules/.bin/esbuild src/main.js --bundle --minify --sourcemap --outfile=public/app.js --log-level=error")
}

func whySlow(t *testing.T, r *reader) {
	build(r)
	serveDevServer(t, r)
	r.run(0)
	r.sees("text")
	r.wantFile("audit/report.html", "formatPrices")
	r.wantFile("audit/trace.json", "traceEvents")

	// The README opens with the same result.
	readme := newReader(t, "README.md")
	readme.swaps, readme.output = r.swaps, r.output
	readme.sees("text")

	r.save("yaml")
	r.run(1)
	r.sees("text")
}

func proveAFix(t *testing.T, r *reader) {
	r.swap("https://shop.example", serve(t, shop("testdata/shop/public")))
	r.swap("https://preview.shop.example", serveCheckout(t, r))
	r.run(0)
	r.sees("text")
	r.wantFile("fixes/report.html", "defer-scripts")
	r.run(0)
	r.wantFile("public/index.html", `<script defer src="reviews.js">`)
	r.run(0)
	r.sees("text")
}

func gateAPullRequest(t *testing.T, r *reader) {
	// The pull request adds the reviews.
	main := ft.TempDir(t)
	page := strings.Replace(read(t, r.dir, "public/index.html"), `<script src="reviews.js"></script>`, "", 1)
	ft.Must(t, os.WriteFile(filepath.Join(main, "index.html"), []byte(page), 0o600))
	r.swap("https://shop.example", serve(t, shop(main)))
	r.swap("https://preview.shop.example", serveCheckout(t, r))

	r.save("yaml")
	byHand := r.run(1)
	r.sees("text")
	var c results.Comparison
	ft.Must(t, json.Unmarshal([]byte(read(t, r.dir, "perf/comparison.json")), &c))
	if change := c.Changes[0]; !c.Paired || *change.CILow <= 0 || path.Base(change.Grew[0].Name) != "reviews.js" {
		t.Errorf("after %d pairs it gave %+v", c.Pairs, change)
	}
	r.wantFile("perf/comparison.html", "reviews.js")
	r.wantFile("perf/comparison.xml", "<failure")

	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	ft.Must(t, yaml.Unmarshal([]byte(r.save("yaml")), &workflow))
	steps := workflow.Jobs["compare"].Steps
	if len(steps) != 4 || !strings.HasSuffix(byHand, "\n"+steps[2].Run+"\n") {
		t.Fatalf("the workflow does not run the command that was tried by hand: %q", steps)
	}
	r.env = append(r.env, "GITHUB_REPOSITORY=shop/site", "GITHUB_SHA=abc123")
	r.shell(0, steps[3].Run)
	r.find(`(?s)### Failed.*reviews\.js`)

	building := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte("<!doctype html><title>Bitte warten</title><h1>Ihre Vorschau wird gerade gebaut</h1>"))
	}))
	r.shell(1, "HEAD_URL="+building+"\n"+steps[2].Run)
	r.find(`and the head "Bitte warten"`)
	r.write("holding.yaml", "urls: ["+building+"/]\nruns: 1\nexpect: {selector: h1}")
	r.shell(1, "slowlane sweep holding.yaml --expect-text coats")
	r.find(`did not show the text "coats"`)
}

func stagingAndLaptop(t *testing.T, r *reader) {
	ca, pages := testca.New(), shop("testdata/shop/public")
	staging := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if user, password, _ := req.BasicAuth(); user != "ann" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="staging"`)
			http.Error(w, "Who are you?", http.StatusUnauthorized)
			return
		}
		pages.ServeHTTP(w, req)
	}))
	staging.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue()}}
	staging.StartTLS()
	defer staging.Close()
	r.swap("https://staging.shop.example", staging.URL)
	r.write("ca.pem", ca.PEM())
	r.run(0)
	r.sees("text")

	serveDevServer(t, r)
	serveRemoteFarm(t, r)
	r.run(0)
	r.sees("text")
}

func playwright(t *testing.T, r *reader) {
	r.env = append(r.env, "SHOP_URL="+serveDevServer(t, r), "PLAYWRIGHT_BROWSERS_PATH="+ft.TempDir(t))
	r.write("playwright.config.js", `export default { reporter: "list" };`) // where CI is set, the default is another
	r.save("js")
	r.run(0)
	r.sees("text")
	r.find("2 passed")

	serveRemoteFarm(t, r)
	r.run(0)
	r.find("2 passed")
}

func agent(t *testing.T, r *reader) {
	build(r)
	serveDevServer(t, r)
	r.run(0)
	r.next("text") // what the user asks for
	r.write("agent.mjs", read(t, "testdata/agent.js"))
	r.write("calls.txt", r.next("js"))
	r.shell(0, "node agent.mjs slowlane.mcp calls.txt")
	r.find(`"rate":4,.*"Slow 4G"`)
	r.sees("text")
}

func nightly(t *testing.T, r *reader) {
	alerts := make(chan monitor.Alert, 10)
	webhook := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		var a monitor.Alert
		_ = json.NewDecoder(req.Body).Decode(&a) // an empty alert fails the test
		alerts <- a
	}))
	r.swap("https://shop.example", serveCheckout(t, r))
	r.env = append(r.env, "SLOWLANE_LISTEN=127.0.0.1:0", "SLACK_WEBHOOK="+webhook)
	address := r.serve().Await(`REST +(\S+)`)
	r.env = append(r.env, "SLOWLANE_URL="+address)

	r.save("yaml")
	r.run(0)
	r.swap("mon_abc", r.find(`mon_\w+`))
	r.sees("text")
	r.run(0)

	r.write("public/reviews.js", read(t, r.dir, "public/reviews.js")+"//"+strings.Repeat("x", 60<<10))
	r.run(1)
	select {
	case a := <-alerts:
		r.output = html.UnescapeString(a.Text) // as Slack shows it
		r.sees("text")
	case <-time.After(ft.Patience):
		t.Fatal("no alert came")
	}
	r.run(0)
	r.find(`(?s)js size.* v1 .* v2 `)
}

func teamLab(t *testing.T, r *reader) {
	ca := testca.New()
	cert := ca.Issue()
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	ft.Must(t, err)
	r.write("ca.pem", ca.PEM())
	r.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw})))
	r.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	r.env = append(r.env, "SLOWLANE_TLS_CA=ca.pem")

	free, err := net.Listen("tcp", "127.0.0.1:0")
	ft.Must(t, err)
	address := free.Addr().String()
	site := serveCheckout(t, r)
	r.swap("slowlane.example:7700", address)
	r.swap("--listen :7700", "--listen "+address)
	r.swap("https://staging.shop.example", site)
	r.swap("*.shop.example", strings.TrimPrefix(site, "http://"))
	// A container that starts would break the requests of every other test's Chrome. This has a container's rules for addresses.
	r.swap("--driver docker", "--confine")
	r.run(0)
	ft.Must(t, free.Close())
	r.serve()

	r.run(0)
	r.swap("slt_yours", r.find(`slt_\S+`))
	r.swap("tok_abc", r.find(`tok_\w+`))
	r.sees("text")
	audit := r.run(0)
	r.find(`Score \d+`)
	r.run(0)
	r.find(`checkout .*POST /v1/audits`)
	r.shell(2, audit)
	r.find("is revoked")
}
