package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"slowlane/browser/chrome"
	ft "slowlane/internal/farmtest"
)

// TestWeb uses the web page in a browser. With WEB_SCREENSHOTS=DIR it also saves a picture of every view.
func TestWeb(t *testing.T) {
	browser, err := chrome.Find("")
	ft.Must(t, err)
	f := ft.Up(t, "--cpus", "4")

	t.Run("a tour of the lab and the live view", func(t *testing.T) { f.Tour(t, browser, "live") })

	t.Run("files", func(t *testing.T) {
		get := func(path string, headers ...string) (*http.Response, string) {
			return f.Request(http.MethodGet, path, "", append(headers, "Authorization", "")...)
		}
		if resp, body := f.Request(http.MethodGet, "/", ""); resp.StatusCode != http.StatusOK || !strings.Contains(body, `"name":"slowlane"`) {
			t.Errorf("a client that asks for no HTML got %s: %.200s", resp.Status, body)
		}
		resp, page := get("/", "Accept", "text/html")
		policy := resp.Header.Get("Content-Security-Policy")
		if !resp.Uncompressed || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") || resp.Header.Get("Referrer-Policy") != "no-referrer" {
			t.Errorf("the page came with %s, compressed: %v, and %v", resp.Status, resp.Uncompressed, resp.Header)
		}
		if again, _ := get("/", "Accept", "text/html", "If-None-Match", resp.Header.Get("ETag")); again.StatusCode != http.StatusNotModified {
			t.Errorf("asking again gave %s", again.Status)
		}
		script := regexp.MustCompile(`src="\.(/assets/\w+/app\.js)"`).FindStringSubmatch(page)
		if script == nil {
			t.Fatalf("the page names no script: %.300s", page)
		}
		for path, want := range map[string]string{script[1]: "immutable", "/assets/older/app.js": "no-store"} {
			resp, body := get(path, "Accept-Encoding", "gzip;q=0, identity")
			if !strings.Contains(resp.Header.Get("Cache-Control"), want) || !strings.Contains(body, "import ") {
				t.Errorf("%s came with %v: %.100q", path, resp.Header, body)
			}
		}
		if resp, _ := get("/assets/older/nothing.js"); resp.StatusCode != http.StatusNotFound {
			t.Errorf("a missing file gave %s", resp.Status)
		}
	})

	var waiting sync.WaitGroup // Both spend most of their time waiting for pages.
	waiting.Go(func() { t.Run("a tour of audits and sweeps", func(t *testing.T) { f.Tour(t, browser, "measure") }) })
	t.Run("the live socket", func(t *testing.T) { testLiveSocket(t, f) })
	waiting.Wait()
	t.Run("the list of audits", func(t *testing.T) { testAuditList(t, f) })
}
