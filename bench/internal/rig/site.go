package rig

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"math/rand/v2"
	"mime"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
)

// Page is one page of the site.
type Page struct{ Name, Path string }

func (p Page) String() string { return p.Name }

// The first five pages are other people's, as they are shipped.
var pages = []Page{
	{"swagger", "/swagger/index.html"},
	{"reveal", "/reveal/index.html"},
	{"python-index", "/python/index.html"},
	{"python-tutorial", "/python/tutorial/introduction.html"},
	{"python-json", "/python/library/json.html"},
	{"shop", "/own/shop.html"},
	{"app", "/own/app.html"},
	{"news", "/own/news.html"},
}

// Choose returns the pages with the given names, separated by commas, or all for "".
func Choose(names string) (chosen []Page, err error) {
	if names == "" {
		return pages, nil
	}
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(pages, func(p Page) bool { return p.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no page %q; the pages are %v", name, pages)
		}
		chosen = append(chosen, pages[i])
	}
	return chosen, nil
}

var roots = map[string]string{
	"swagger": "node_modules/swagger-ui-dist",
	"reveal":  "node_modules/reveal.js",
	"python":  "/usr/share/doc/python3.11/html",
	"own":     "bench/audit/testdata",
}

// serve serves the pages on loopback, with text compressed as on a real site.
func serve() (*httptest.Server, error) {
	for _, root := range roots {
		if _, err := os.Stat(root); err != nil {
			return nil, fmt.Errorf("%w; run from the repository's root, after `npm ci` and `apt-get install python3.11-doc`", err)
		}
	}
	var bodies sync.Map
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Clean(r.URL.Path)
		kind := mime.TypeByExtension(path.Ext(name))
		text := !strings.HasPrefix(kind, "image/") || strings.Contains(kind, "svg")
		once, _ := bodies.LoadOrStore(name, sync.OnceValues(func() ([]byte, error) { return read(name, text) }))
		body, err := once.(func() ([]byte, error))()
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", kind)
		if text {
			w.Header().Set("Content-Encoding", "gzip")
		}
		_, _ = w.Write(body)
	})), nil
}

func read(name string, compress bool) ([]byte, error) {
	switch name {
	case "/own/photo.jpg":
		return photo()
	case "/swagger/swagger-initializer.js": // the shipped one loads from the internet
		name = "/own/swagger-initializer.js"
	}
	site, file, _ := strings.Cut(name[1:], "/")
	root, ok := roots[site]
	if !ok {
		return nil, os.ErrNotExist
	}
	data, err := os.ReadFile(path.Join(root, file))
	if err != nil || !compress {
		return data, err
	}
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	err = w.Close()
	return out.Bytes(), err
}

// photo is a grainy gradient, which compresses about as well as a photograph.
func photo() ([]byte, error) {
	img, grain := image.NewRGBA(image.Rect(0, 0, 800, 600)), rand.New(rand.NewPCG(1, 1))
	for y := range 600 {
		for x := range 800 {
			g := grain.IntN(24)
			img.Set(x, y, color.RGBA{uint8(x/4 + g), uint8(y/3 + g), uint8(140 + g), 255})
		}
	}
	var out bytes.Buffer
	err := jpeg.Encode(&out, img, nil)
	return out.Bytes(), err
}
