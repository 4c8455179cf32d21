package audit_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"mime"
	"net/http"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"slowlane/browser/audit"
	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/farm"
)

// testFont is a web font that one of the npm packages brings.
const testFont = "../../node_modules/reveal.js/css/theme/fonts/source-sans-pro/source-sans-pro-italic.woff"

// site serves testdata, and makes the files that are too large to keep there. A query may ask for
// delay=MS before the answer, drip=MS to spread out its body, status=N, csp=POLICY, gzip and cache.
type site struct {
	chrometest.Site
	mu   sync.Mutex
	seen []*http.Request
	made sync.Map // files by name; see add
}

func serve(t *testing.T) *site {
	s := &site{}
	s.Site = chrometest.Serve(t, s)
	return s
}

// add serves a file of the test's own, and returns its URL. A page gets the head that all need.
func (s *site) add(name, content string) string {
	if strings.HasSuffix(name, ".html") {
		content = `<!doctype html><meta charset=utf-8><meta name=viewport content="width=device-width"><link rel=icon href=data:,>` + content
	}
	s.made.Store(name, strings.ReplaceAll(content, "{{other}}", s.OtherURL))
	return s.URL + "/" + name
}

// requests lists the requests that the server got for a path.
func (s *site) requests(path string) []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.seen), func(r *http.Request) bool { return r.URL.Path != path })
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.seen = append(s.seen, r.Clone(context.Background()))
	s.mu.Unlock()
	q := r.URL.Query()
	number := func(name string) int {
		n, _ := strconv.Atoi(q.Get(name))
		return n
	}
	time.Sleep(time.Duration(number("delay")) * time.Millisecond)
	name := path.Base(r.URL.Path)
	switch name {
	case "redirect":
		http.Redirect(w, r, cmp.Or(q.Get("to"), "/redirect"), http.StatusFound)
		return
	case "silence":
		<-r.Context().Done()
		return
	case "socket":
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			defer func() { _ = socket.CloseNow() }()
			time.Sleep(2 * time.Second)
			_ = socket.Write(r.Context(), websocket.MessageText, []byte("news"))
			_, _, _ = socket.Read(r.Context())
		}
		return
	case "download":
		w.Header().Set("Content-Disposition", "attachment; filename=a.bin")
	}
	body := s.content(name, cmp.Or(number("w"), 40))
	w.Header().Set("Content-Type", cmp.Or(mime.TypeByExtension(path.Ext(name)), "application/octet-stream"))
	w.Header().Set("Set-Cookie", "login=cookie-secret")
	w.Header().Set("X-Echo", r.Header.Get("X-Echo"))
	if q.Has("csp") {
		w.Header().Set("Content-Security-Policy", q.Get("csp"))
	}
	if q.Has("cache") {
		w.Header().Set("Cache-Control", "max-age=600")
	}
	if q.Has("gzip") {
		var packed bytes.Buffer
		z := gzip.NewWriter(&packed)
		_, _ = z.Write(body)
		_ = z.Close()
		body = packed.Bytes()
		w.Header().Set("Content-Encoding", "gzip")
	}
	w.WriteHeader(cmp.Or(number("status"), http.StatusOK))
	const drops = 10
	for part := range slices.Chunk(body, len(body)/drops+1) {
		_, _ = w.Write(part)
		if q.Has("drip") {
			w.(http.Flusher).Flush()
			time.Sleep(time.Duration(number("drip")) * time.Millisecond / drops)
		}
	}
}

func (s *site) content(name string, width int) []byte {
	if content, ok := s.made.Load(name); ok {
		return []byte(content.(string))
	}
	var b bytes.Buffer
	switch name {
	case "smooth.jpg":
		_ = jpeg.Encode(&b, sky(width, 1), &jpeg.Options{Quality: 60})
	case "grainy.png":
		_ = png.Encode(&b, sky(width, 16))
	case "used.js", "unused.js":
		for i := range 600 {
			fmt.Fprintf(&b, "function f%d(a) { return [a, %d, 'some text that makes this function longer'].join('-'); }\n", i, i)
		}
		if name == "used.js" {
			b.WriteString("for (let i = 0; i < 600; i++) globalThis['f' + i](i);\n")
		}
	case "used.css", "unused.css":
		for i := range 600 {
			fmt.Fprintf(&b, "%s:not(.c%d) { margin: %dpx; padding: 1px; border: 1px solid teal; }\n", map[string]string{"used.css": "h1", "unused.css": "table"}[name], i, i%9)
		}
	case "font.woff":
		data, _ := os.ReadFile(testFont)
		return data
	default:
		data, _ := os.ReadFile(path.Join("testdata", name))
		return bytes.ReplaceAll(data, []byte("{{other}}"), []byte(s.OtherURL))
	}
	return b.Bytes()
}

// sky is a 4:3 gradient with some grain.
func sky(width, grain int) image.Image {
	img, random := image.NewRGBA(image.Rect(0, 0, width, width*3/4)), rand.New(rand.NewPCG(1, 2))
	for y := range img.Rect.Dy() {
		for x := range width {
			img.SetRGBA(x, y, color.RGBA{uint8(x * 200 / width), uint8(y * 200 / width), uint8(200 + random.IntN(grain)), 255})
		}
	}
	return img
}

// attempt audits a URL in a fresh context. prepare, if given, sees each tab first.
func attempt(t *testing.T, b *chrome.Browser, o audit.Options, prepare ...func(*chrome.Target)) (*farm.AuditRun, error) {
	t.Helper()
	ctx := chrometest.Context(t)
	id, dispose, err := b.NewPrivateContext(ctx)
	chrometest.Must(t, err)
	defer dispose()
	o.NewTab = func(ctx context.Context) (*chrome.Target, error) {
		tab, err := b.NewTab(ctx, id)
		for _, f := range prepare {
			if err == nil {
				f(tab)
			}
		}
		return tab, err
	}
	return audit.Run(ctx, b, o)
}

// measure audits a URL that must give a whole report.
func measure(t *testing.T, b *chrome.Browser, o audit.Options, prepare ...func(*chrome.Target)) *farm.AuditRun {
	t.Helper()
	run, err := attempt(t, b, o, prepare...)
	chrometest.Must(t, err)
	if r := run.Report; r.Partial != "" || slices.ContainsFunc(r.Warnings, func(w string) bool { return !strings.Contains(w, "navigated by itself") }) {
		t.Fatalf("%s: partial %q, warnings %q", o.URL, r.Partial, r.Warnings)
	}
	return run
}

func value(t *testing.T, run *farm.AuditRun, id string) float64 {
	t.Helper()
	m := run.Report.Metric(id)
	if m.Value == nil {
		t.Fatalf("%s is null: %s", id, m.Reason)
	}
	return *m.Value
}

func finding(run *farm.AuditRun, id string) *farm.Opportunity {
	for _, o := range run.Report.Opportunities {
		if o.ID == id {
			return &o
		}
	}
	return nil
}
