package safety

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"slowlane/browser/chrome"
	"slowlane/farm/artifact/s3/s3test"
	ft "slowlane/internal/farmtest"
)

// awaitProbe waits until a probe answers with a status and a text.
func awaitProbe(t *testing.T, address string, status int, says string) {
	t.Helper()
	ft.Eventually(t, func() error {
		resp, err := http.Get(address)
		ft.Must(t, err)
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		if resp.StatusCode != status || !strings.Contains(string(body), says) || strings.Contains(string(body), "127.0.0.1") {
			return fmt.Errorf("%s says %s: %s", address, resp.Status, body)
		}
		return nil
	})
}

func TestABucketThatIsAwayIsNamed(t *testing.T) {
	bucket := s3test.Start(t)
	target, err := url.Parse(bucket.URL)
	ft.Must(t, err)
	front := httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
	defer front.Close()
	flags := []string{"--s3-endpoint", front.URL, "--s3-bucket", bucket.Bucket, "--s3-access-key", bucket.AccessKey, "--s3-secret-key", bucket.SecretKey}
	doctor := func(code int, says string) {
		t.Helper()
		if r := ft.Run(t, []string{noEngine(t)}, ft.Binary(), append([]string{"doctor"}, flags...)...); r.Code != code || !strings.Contains(r.Stdout, says) {
			t.Errorf("want %q, got %+v", says, r)
		}
	}
	doctor(0, "ok      s3")
	f := ft.API(t, append(flags, "--metrics-listen", "127.0.0.1:0")...)
	front.Close()
	doctor(3, "failed  s3")
	for _, base := range []string{f.URL(), f.Process.Await(`Metrics +(\S+)/metrics`)} {
		awaitProbe(t, base+"/readyz", http.StatusServiceUnavailable, "S3 did not answer")
		awaitProbe(t, base+"/readyz?traffic=true", http.StatusOK, "")
	}
}

// noEngine keeps the doctor from this machine's Docker.
func noEngine(t *testing.T) string { return "DOCKER_HOST=unix://" + ft.TempDir(t) + "/none.sock" }

const brokenChrome = "echo 'FATAL: No usable sandbox!' >&2; exit 1"

func workingChrome(t *testing.T) string {
	path, err := chrome.Find(os.Getenv("SLOWLANE_CHROME"))
	ft.Must(t, err)
	return fmt.Sprintf(`PATH='%s' exec '%s' "$@"`, os.Getenv("PATH"), path)
}

func writeScript(t *testing.T, path, script string) {
	ft.Must(t, os.WriteFile(path+".new", []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	ft.Must(t, os.Rename(path+".new", path))
}

func TestAWorkerWhoseChromeStopsStartingIsNotReady(t *testing.T) {
	path := filepath.Join(ft.TempDir(t), "my-chrome")
	writeScript(t, path, workingChrome(t))
	f := ft.API(t)
	ready := f.Worker("--chrome", path, "--warm", "0", "--metrics-listen", "127.0.0.1:0").Await(`Metrics +(\S+)/metrics`) + "/readyz"
	writeScript(t, path, "exit 1")
	if _, reply := f.Request(http.MethodPost, "/v1/sessions", `{}`); !strings.Contains(reply, "chrome_failed") {
		t.Errorf("a session gave %s", reply)
	}
	awaitProbe(t, ready, http.StatusServiceUnavailable, "my-chrome exited")
	awaitProbe(t, f.URL()+"/readyz", http.StatusOK, "")
	writeScript(t, path, workingChrome(t))
	awaitProbe(t, ready, http.StatusOK, "")
}

func TestTheChromeThatStartsIsUsedUnlessOneIsNamed(t *testing.T) {
	dir := ft.TempDir(t)
	writeScript(t, filepath.Join(dir, "chromium"), brokenChrome)
	ft.Must(t, os.WriteFile(filepath.Join(dir, "chromium-browser"), []byte("no program"), 0o700))
	writeScript(t, filepath.Join(dir, "google-chrome"), workingChrome(t))
	env := []string{"PATH=" + dir, noEngine(t)}
	page := serve(t, map[string]string{"/": "<h1>Hello</h1>"}).URL
	for _, command := range [][]string{{"doctor"}, {"audit", page, "--cpu-rate", "1"}} {
		if r := ft.Run(t, env, ft.Binary(), command...); r.Code != 0 {
			t.Errorf("%s: %+v", command, r)
		}
		if r := ft.Run(t, env, ft.Binary(), append(command, "--chrome", "chromium")...); r.Code != 3 || !strings.Contains(r.Stdout+r.Stderr, "No usable sandbox") {
			t.Errorf("%s with a named Chrome: %+v", command, r)
		}
	}
}
