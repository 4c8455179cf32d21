// Package web serves the web page: plain ES modules and CSS from the binary.
// The page holds nothing of the farm, and asks the public API for everything.
//
// The sources are in static, with JSDoc types and no build step. Reports are drawn on the server, by the
// packages in farm/report. These run the tours in a browser, with axe-core at every view, and the benchmark:
//
//	go test ./e2e ./e2e/watch -run 'TestWeb$'   # WEB_SCREENSHOTS=DIR saves each view: light, dark and narrow
//	make bench BENCH=web
//
// What keeps the page safe:
//   - It sets no cookie, and sends the token in a header. Signing out of a kept token ends every tab.
//   - A link's key stands after the #. No key or token is put in a request's URL, and no Referer is sent.
//   - Titles, URLs and console text become text nodes. The Content-Security-Policy allows no inline script,
//     no other origin and no framing, and requires Trusted Types.
//   - Of an HTML report, a fixed list of elements and attributes is copied, with no script, form or frame.
//     Other artifacts are only downloaded.
package web

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/hex"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"time"

	"slowlane/farm/report/sweepreport"
)

//go:embed static
var static embed.FS

// What each page starts with. Browsers fetch six files at a time, so no more are named.
var (
	homeModules = []string{"app.js", "dom.js", "api.js", "ui.js", "format.js", "views/lab.js"}
	liveModules = []string{"app.js", "dom.js", "api.js", "ui.js", "format.js", "views/session.js"}
)

// file is one response, compressed when it is first asked for.
type file struct {
	contentType, etag string
	plain             []byte
	gzipped           func() []byte
}

func newFile(contentType string, content []byte) *file {
	sum := sha256.Sum256(content)
	return &file{contentType, hex.EncodeToString(sum[:8]), content, sync.OnceValue(func() []byte {
		var packed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // a valid level
		_, _ = w.Write(content)                                    // to memory
		_ = w.Close()
		return packed.Bytes()
	})}
}

type site struct {
	// version changes with any asset, and is in their addresses, so that they can be kept for good.
	version    string
	assets     map[string]*file
	home, live *file
	policy     string
}

// built is put together on first use: workers and lease agents run this binary too.
var built = sync.OnceValue(func() *site {
	s := &site{assets: map[string]*file{"sweep.css": newFile("text/css; charset=utf-8", sweepreport.Stylesheet())}}
	var style strings.Builder
	all := sha256.New()
	all.Write(sweepreport.Stylesheet())
	_ = fs.WalkDir(static, "static", func(name string, _ fs.DirEntry, _ error) error { // embedded files can be read
		content, _ := static.ReadFile(name)
		all.Write(content)
		switch path.Ext(name) {
		case ".css":
			style.Write(content)
		case ".js":
			s.assets[strings.TrimPrefix(name, "static/")] = newFile("text/javascript; charset=utf-8", content)
		}
		return nil
	})
	s.version = hex.EncodeToString(all.Sum(nil)[:6])

	// The style is in the page, so that the first response can be painted.
	styleSum := sha256.Sum256([]byte(style.String()))
	s.policy = "default-src 'none'; script-src 'self'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleSum[:]) + "'; " +
		"img-src data:; media-src blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; trusted-types report"
	shell := template.Must(template.ParseFS(static, "static/index.html"))
	page := func(root string, modules []string) *file {
		var html bytes.Buffer
		// Addresses are relative, for a farm behind a proxy that adds to the path.
		if err := shell.Execute(&html, map[string]any{"Root": root, "Assets": root + "assets/" + s.version, "Modules": modules, "Style": style.String()}); err != nil {
			panic(err)
		}
		return newFile("text/html; charset=utf-8", html.Bytes())
	}
	s.home, s.live = page("./", homeModules), page("../", liveModules)
	return s
})

// Home serves the page at /.
func Home(w http.ResponseWriter, r *http.Request) {
	w.Header().Add("Vary", "Accept")
	built().servePage(w, r, built().home)
}

// Live serves the page at /live/{id}.
func Live(w http.ResponseWriter, r *http.Request) { built().servePage(w, r, built().live) }

// Asset serves /assets/{version}/{name}, and reports whether there is such a file.
func Asset(w http.ResponseWriter, r *http.Request, version, name string) bool {
	f := built().assets[name]
	if f == nil {
		return false
	}
	// During an upgrade, the page may have come from a replica of another version.
	w.Header().Set("Cache-Control", "no-store")
	if version == built().version {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	f.serve(w, r)
	return true
}

func (s *site) servePage(w http.ResponseWriter, r *http.Request, page *file) {
	h := w.Header()
	h.Set("Cache-Control", "no-cache")
	h.Set("Content-Security-Policy", s.policy)
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	page.serve(w, r)
}

func (f *file) serve(w http.ResponseWriter, r *http.Request) {
	h, content := w.Header(), f.plain
	h.Set("Content-Type", f.contentType)
	h.Set("ETag", `W/"`+f.etag+`"`)
	h.Add("Vary", "Accept-Encoding")
	if acceptsGzip(r.Header.Get("Accept-Encoding")) {
		content = f.gzipped()
		h.Set("Content-Encoding", "gzip")
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func acceptsGzip(header string) bool {
	for offer := range strings.SplitSeq(header, ",") {
		if coding, parameters, _ := mime.ParseMediaType(offer); coding == "gzip" {
			weight, err := strconv.ParseFloat(parameters["q"], 64)
			return err != nil || weight > 0
		}
	}
	return false
}
