package e2e

import (
	"encoding/json"
	"fmt"
	"image"
	_ "image/jpeg"
	_ "image/png"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"slowlane/farm"
	"slowlane/internal/farmtest"
)

// observedShop is a site with a login and a download.
type observedShop struct {
	URL string
	// finishLate lets the late download end.
	finishLate chan struct{}
}

func serveObservedShop(t *testing.T) observedShop {
	shop := observedShop{finishLate: make(chan struct{})}
	mux := http.NewServeMux()
	for path, file := range map[string]string{
		"/{$}": "testdata/observe/shop.html", "/vitals": "../browser/observe/testdata/site/vitals.html",
		"/web-vitals.js": "../node_modules/web-vitals/dist/web-vitals.iife.js",
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, file) })
	}
	mux.HandleFunc("POST /login", func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "sid", Value: "cookie-secret", HttpOnly: true})
		http.Redirect(w, r, "/account", http.StatusSeeOther)
	})
	mux.HandleFunc("/account", func(w http.ResponseWriter, r *http.Request) {
		if c, err := r.Cookie("sid"); err == nil && c.Value == "cookie-secret" {
			fmt.Fprint(w, "Welcome back")
		} else {
			http.Error(w, "Who are you?", http.StatusUnauthorized)
		}
	})
	mux.HandleFunc("/report", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/csv")
		w.Header().Set("Content-Disposition", `attachment; filename="report.csv"`)
		fmt.Fprint(w, "a,b\n")
		_ = http.NewResponseController(w).Flush()
		if r.URL.Query().Has("late") {
			select {
			case <-shop.finishLate:
			case <-r.Context().Done():
			}
		}
		fmt.Fprint(w, "1,2\n")
	})
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	shop.URL = server.URL
	return shop
}

const (
	observedReport = "a,b\n1,2\n"
	observedLogin  = `{"action": "fill", "target": "#password", "value": "posted-secret"}, {"action": "click", "target": "#login"}`
)

// observed is a session under test.
type observed struct {
	farm.Session
	t *testing.T
	f *farmtest.Farm
}

func openObserved(t *testing.T, f *farmtest.Farm, request string, args ...any) observed {
	t.Helper()
	s := observed{f.Lease(fmt.Sprintf(request, args...)), t, f}
	t.Cleanup(func() { f.Request(http.MethodDelete, "/v1/sessions/"+s.ID, "") })
	return s
}

func (s observed) steps(steps string) (reply farm.StepsReply) {
	s.t.Helper()
	resp, body := s.f.Request(http.MethodPost, "/v1/sessions/"+s.ID+"/steps", `{"snapshot": "none", "steps": [`+steps+`]}`)
	if resp.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %s", steps, body)
	}
	farmtest.Must(s.t, json.Unmarshal([]byte(body), &reply))
	return reply
}

func (s observed) observe(whatAndQuery string) (reply farm.Observation) {
	s.t.Helper()
	resp, body := s.f.Request(http.MethodGet, "/v1/sessions/"+s.ID+"/observe/"+whatAndQuery, "")
	if resp.StatusCode != http.StatusOK || len(body) > farm.DefaultReplyChars || strings.Contains(body, s.f.Temp) {
		s.t.Fatalf("%s: %s with %d characters: %.500s", whatAndQuery, resp.Status, len(body), body)
	}
	farmtest.Must(s.t, json.Unmarshal([]byte(body), &reply))
	return reply
}

// awaitArtifacts waits until the store has n files of the session. It calls the session itself not once.
func (s observed) awaitArtifacts(n int) (list farm.ArtifactList) {
	s.t.Helper()
	farmtest.Eventually(s.t, func() (err error) {
		if list, err = s.f.Artifacts(s.t.Context(), farm.ListArtifactsRequest{SessionID: s.ID}); err == nil && len(list.Artifacts) != n {
			err = fmt.Errorf("the store has %+v, want %d files", list.Artifacts, n)
		}
		return err
	})
	return list
}

func readArtifact(t *testing.T, f *farmtest.Farm, id string) string {
	t.Helper()
	resp, body := f.Request(http.MethodGet, "/v1/artifacts/"+id, "")
	if resp.StatusCode != http.StatusOK || !strings.HasPrefix(resp.Header.Get("Content-Disposition"), "attachment") {
		t.Fatalf("artifact %s: %s, %v: %.200s", id, resp.Status, resp.Header, body)
	}
	return body
}

func TestObserve(t *testing.T) {
	shop, f := serveObservedShop(t), farmtest.Up(t)

	t.Run("files outlive the session", func(t *testing.T) {
		s := openObserved(t, f, `{"url": %q}`, shop.URL)
		s.steps(`{"action": "click", "target": "#report"}`)
		s.awaitArtifacts(1)
		download := s.observe("downloads").Downloads[0]
		s.steps(observedLogin)
		har, pdf := s.observe("har").Artifact, s.observe("pdf").Artifact
		if log := s.observe("actions"); !strings.Contains(log.String(), "fill input#password") || strings.Contains(log.String(), "secret") {
			t.Errorf("the action log must have the steps and no password:\n%s", &log)
		}
		_, err := f.Release(t.Context(), s.ID)
		farmtest.Must(t, err)

		if got := readArtifact(t, f, download.ArtifactID); got != observedReport || !strings.HasPrefix(readArtifact(t, f, pdf.ID), "%PDF") {
			t.Errorf("the download is %q, and the PDF %+v", got, pdf)
		}
		file := readArtifact(t, f, har.ID)
		if !strings.Contains(file, "/account") || strings.Contains(file, "-secret") || har.URL != f.URL()+"/v1/artifacts/"+har.ID {
			t.Errorf("the HAR at %s must show the login, redacted:\n%s", har.URL, file)
		}
		validator := exec.CommandContext(t.Context(), "node", "../browser/observe/testdata/validate-har.mjs")
		validator.Stdin = strings.NewReader(file)
		if out, err := validator.CombinedOutput(); err != nil {
			t.Errorf("har-validator: %v\n%s", err, out)
		}
	})

	t.Run("a download that ends between calls is stored", func(t *testing.T) {
		s := openObserved(t, f, `{"url": %q}`, shop.URL)
		s.steps(`{"action": "eval", "value": "setTimeout(() => document.getElementById('late').click(), 500)"}`)
		farmtest.Eventually(t, func() error {
			if seen := s.observe("downloads"); !strings.Contains(seen.String(), "in_progress") {
				return fmt.Errorf("downloads: %s", &seen)
			}
			return nil
		})
		close(shop.finishLate)
		if got := readArtifact(t, f, s.awaitArtifacts(1).Artifacts[0].ID); got != observedReport {
			t.Errorf("the download is %q", got)
		}
	})

	t.Run("vitals agree with the library under a throttle", func(t *testing.T) {
		s := openObserved(t, f, `{"url": "%s/vitals", "network": "Fast 4G", "cpu_rate": 2}`, shop.URL)
		s.steps(`{"action": "eval", "value": "disturb()"}, {"action": "click", "target": "button"}`)
		farmtest.Eventually(t, func() error {
			library, _ := s.steps(`{"action": "eval", "value": "library"}`).Results[0].Value.(map[string]any)
			seen := s.observe("vitals")
			v := seen.Vitals
			for name, ours := range map[string]farm.Vital{"FCP": v.FCP, "LCP": v.LCP, "CLS": v.CLS, "INP": v.INP} {
				theirs, _ := library[name].(float64)
				if ours.Value == nil || theirs == 0 || math.Abs(*ours.Value-theirs) > map[string]float64{"ms": 0.051, "unitless": 0.000051}[ours.Unit] {
					return fmt.Errorf("%s is %s, and the library says %v", name, ours, theirs)
				}
			}
			if theirs, _ := library["TTFB"].(float64); theirs == 0 || *v.TTFB.Value < max(theirs-1, 160) {
				t.Fatalf("TTFB is %s: it leaves out the latency, or is less than the library's %v", v.TTFB, theirs)
			}
			if seen.Conditions.Network.Profile != "Fast 4G" || seen.Conditions.CPU.Rate != 2 || seen.Fidelity.Status == "" || seen.Warning != "" {
				t.Fatalf("the reply does not state its conditions:\n%s", &seen)
			}
			t.Log(&seen)
			return nil
		})
		seen := s.observe("network_waterfall")
		t.Log(&seen)
		if *seen.Requests[0].TTFBMS < 160 {
			t.Errorf("the waterfall leaves out the latency:\n%s", &seen)
		}
	})

	t.Run("a huge page comes in pages that hold still", func(t *testing.T) {
		s := openObserved(t, f, `{"url": "%s/?rows=100000"}`, shop.URL)
		s.steps(`{"action": "wait", "target": "#report", "timeout_ms": 120000}`)
		first := s.observe("text")
		s.steps(`{"action": "navigate", "value": "` + shop.URL + `/account"}`)
		var last, next int
		_, _ = fmt.Sscanf(first.Text[strings.LastIndex(first.Text, "row "):], "row %d", &last)
		_, _ = fmt.Sscanf(s.observe("text?cursor="+first.Cursor).Text, "row %d", &next)
		if last == 0 || next != last+1 {
			t.Errorf("the first page ends with row %d, and the second starts with row %d", last, next)
		}
	})

	t.Run("screenshots", func(t *testing.T) {
		s := openObserved(t, f, `{"url": "%s/?rows=100", "device": "mobile"}`, shop.URL)
		path := filepath.Join(t.TempDir(), "page.jpg")
		if r := f.CLI("session", "screenshot", s.ID, "--out", path, "--full-page"); r.Code != 0 {
			t.Fatalf("%+v", r)
		}
		file, err := os.ReadFile(path)
		farmtest.Must(t, err)
		_, viewport := f.Request(http.MethodGet, "/v1/sessions/"+s.ID+"/observe/screenshot", "")
		_, element := f.Request(http.MethodGet, "/v1/sessions/"+s.ID+"/observe/screenshot?target=h1", "")
		for want, data := range map[string]string{"jpeg": string(file), "png 721x144": viewport, "png 709x": element} {
			size, format, err := image.DecodeConfig(strings.NewReader(data))
			if got := fmt.Sprintf("%s %dx%d", format, size.Width, size.Height); err != nil || !strings.HasPrefix(got, want) || size.Height > farm.MaxImageSide {
				t.Errorf("got a %s (%v), want a %s", got, err, want)
			}
		}
	})

	t.Run("raw clients", func(t *testing.T) {
		s := openObserved(t, f, `{}`)
		var got string
		f.Node(&got, "clients/observe-raw.js", "playwright", s.CDPURL, shop.URL)
		if got != observedReport {
			t.Errorf("Playwright downloaded %q", got)
		}
		s.awaitArtifacts(1)
		f.Node(&got, "clients/observe-raw.js", "puppeteer", s.CDPURL, shop.URL)
		if !strings.HasSuffix(got, " of 500x400 at 4") {
			t.Errorf("beside Puppeteer, a screenshot gave %s", got)
		}
		t.Log(got)
		s.awaitArtifacts(2)
		if logs := s.observe("logs?query=shop+is+open").Logs; len(logs) != 1 || logs[0].Count != 2 {
			t.Errorf("logs = %+v, want the message of both loads", logs)
		}
	})

	t.Run("MCP", func(t *testing.T) {
		var got struct {
			ToolBytes            int
			Snapshot, Next, Logs string
			Image                struct{ Type, MimeType, Data string }
			State                farm.SavedState
			Job                  farm.Error
		}
		f.Node(&got, "clients/observe-mcp.js", shop.URL+"/?rows=200")
		if got.ToolBytes > 1300 || len(got.Snapshot) > 1000 || !strings.Contains(got.Snapshot, `- button "Log in" [ref=e`) || !strings.Contains(got.Next, "row 199") ||
			!strings.Contains(got.Logs, "[log] the shop is open") || got.State.ID == "" || got.Job.Code != "job_not_found" {
			t.Errorf("got %+v", got)
		}
		if got.Image.Type != "image" || got.Image.MimeType != "image/png" || !strings.HasPrefix(got.Image.Data, "iVBOR") {
			t.Errorf("the screenshot is %.80q", got.Image)
		}
	})

	t.Run("bad input", func(t *testing.T) {
		s := openObserved(t, f, `{"url": %q}`, shop.URL)
		s.steps(`{"action": "eval", "value": "setTimeout(() => confirm('Sure?'))"}`)
		for path, want := range map[string]string{
			"vital": "vitals", "logs?querry=x": "query", "logs?max_chars=1e9": "max_chars", "vitals?tab_id=9": "tab_not_found",
			"text?cursor=x": "not a cursor", "screenshot": "dialog_open", "snapshot": "dialog_open",
		} {
			if resp, body := f.Request(http.MethodGet, "/v1/sessions/"+s.ID+"/observe/"+path, ""); resp.StatusCode/100 != 4 || !strings.Contains(body, want) {
				t.Errorf("%s: %s %.300s, want %q", path, resp.Status, body, want)
			}
		}
		s.steps(`{"action": "dialog", "value": "dismiss"}`)
		s.observe("vitals")
	})
}

func TestArtifactUploads(t *testing.T) {
	f := farmtest.API(t, "--artifact-max-mb", "1")
	upload := func(query, body string, headers ...string) (status int, file farm.Artifact) {
		resp, reply := f.Request(http.MethodPost, "/v1/artifacts?"+query, body, headers...)
		_ = json.Unmarshal([]byte(reply), &file)
		return resp.StatusCode, file
	}
	_, first := upload("name=../a%0D%0A.html", "<script>", "Idempotency-Key", "k")
	if _, again := upload("name=a.html", "<script>", "Idempotency-Key", "k"); again != first || first.Name != "a.html" || readArtifact(t, f, first.ID) != "<script>" {
		t.Errorf("one key gave %+v, then %+v", first, again)
	}
	if resp, part := f.Request(http.MethodGet, "/v1/artifacts/"+first.ID, "", "Range", "bytes=1-3"); part != "scr" || resp.Header.Get("Content-Security-Policy") != "sandbox" {
		t.Errorf("a range gave %q with %v", part, resp.Header)
	}
	reused, _ := upload("name=a.html", "other content", "Idempotency-Key", "k")
	tooLarge, _ := upload("", strings.Repeat("x", 1<<19+1))
	form, _ := upload("", "x", "Content-Type", "multipart/form-data; boundary=b")
	if reused != http.StatusConflict || tooLarge != http.StatusRequestEntityTooLarge || form != http.StatusBadRequest {
		t.Errorf("a reused key gave %d, a large file %d and a form %d", reused, tooLarge, form)
	}

	for _, name := range []string{"b", "c", "d"} {
		upload("name="+name, strings.Repeat("x", 400_000))
	}
	var names string
	for req := (farm.ListArtifactsRequest{PageRequest: farm.PageRequest{Limit: 1}}); names == "" || req.Cursor != ""; {
		page, err := f.Artifacts(t.Context(), req)
		farmtest.Must(t, err)
		names, req.Cursor = names+page.Artifacts[0].Name, page.Cursor
		farmtest.Must(t, f.DeleteArtifact(t.Context(), page.Artifacts[0].ID))
	}
	if _, err := f.Artifact(t.Context(), first.ID); names != "dc" || !farm.HasCode(err, "artifact_not_found") {
		t.Errorf("a full store kept %q, and its oldest file gives %v", names, err)
	}
}
