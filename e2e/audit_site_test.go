package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"slowlane/farm"
	"slowlane/internal/farmtest"
)

// auditUnthrottled keeps a test that is not about conditions short.
const auditUnthrottled = `"network": "No Throttle", "cpu_rate": 1`

// auditSite serves testdata/audit, and keeps the requests that it got.
type auditSite struct {
	*http.ServeMux
	URL, Page string

	mu   sync.Mutex
	seen []*http.Request
}

func newAuditSite(t *testing.T) *auditSite {
	s := &auditSite{ServeMux: http.NewServeMux()}
	s.Handle("/", http.FileServer(http.Dir("testdata/audit")))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.seen = append(s.seen, r.Clone(t.Context()))
		s.mu.Unlock()
		if strings.HasSuffix(r.URL.Path, ".css") {
			w.Header().Set("Cache-Control", "max-age=3600")
		}
		s.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL, s.Page = server.URL, server.URL+"/page.html"
	return s
}

func (s *auditSite) requests(path string) []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.seen), func(r *http.Request) bool { return r.URL.Path != path })
}

// tryAudit runs an audit that is written as JSON.
func tryAudit(t *testing.T, f *farmtest.Farm, request string) (farm.Audit, error) {
	t.Helper()
	var req farm.StartAuditRequest
	farmtest.Must(t, farm.Decode([]byte(request), &req))
	return f.RunAudit(t.Context(), req, nil)
}

func mustAudit(t *testing.T, f *farmtest.Farm, request string) farm.Audit {
	t.Helper()
	a, err := tryAudit(t, f, request)
	farmtest.Must(t, err)
	return a
}

func decodeAudit(t *testing.T, text string) (a farm.Audit) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &a); err != nil || a.ID == "" {
		t.Fatalf("no audit in %.500s: %v", text, err)
	}
	return a
}

// auditFiles downloads an audit's artifacts by their links, and fails unless they are of the given kinds.
func auditFiles(t *testing.T, f *farmtest.Farm, a farm.Audit, kinds ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, file := range a.Report.Artifacts {
		resp, body := f.Request(http.MethodGet, strings.TrimPrefix(file.URL, f.URL()), "")
		if resp.StatusCode != http.StatusOK || int64(len(body)) != file.SizeBytes || !slices.Contains(kinds, file.Kind) {
			t.Fatalf("%+v: %s, with %d bytes", file, resp.Status, len(body))
		}
		files[file.Kind] = body
	}
	if len(files) != len(kinds) {
		t.Fatalf("the artifacts are %+v, not %v; warnings: %v", a.Report.Artifacts, kinds, a.Report.Warnings)
	}
	return files
}
