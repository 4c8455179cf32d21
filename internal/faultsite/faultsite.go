// Package faultsite serves pages that each have one planted fault, beside their twins with a fix that was
// written by hand. Tests and benchmarks hold experiments against them.
package faultsite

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
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/image/draw"

	"slowlane/internal/wait"
)

// Fault is one kind of slow page.
type Fault struct {
	// Change is the id of the experiment that mends it.
	Change string
	// head and body give the page at a weight, such as 1 or 2, with the fault or without.
	head, body func(weight int, fixed bool) string
}

func either(fixed bool, faulty, mended string) string {
	if fixed {
		return mended
	}
	return faulty
}

func nothing(int, bool) string { return "" }

const (
	words = `<h1>Autumn sale</h1><p>Coats, boots and scarves for the cold months, in every size and at half of last year's price. ` +
		`We send them on the day that you order, and take back what does not fit.</p>`
	hero = `width="380" height="285" alt=""`
	// other is the origin of a third party, which the server puts in.
	other = "OTHER"
)

func text(int, bool) string { return words }

// Faults lists the pages. Each is at /CHANGE/WEIGHT/, and its twin at /CHANGE/WEIGHT/fixed.html.
func Faults() []Fault {
	return []Fault{
		{"defer-scripts", func(w int, fixed bool) string {
			return fmt.Sprintf(`<script src="/file/widget.js?kb=%d&ms=%d"%s></script>`, 40*w, 200*w, either(fixed, "", " defer"))
		}, text},
		{"inline-css", func(w int, fixed bool) string {
			return either(fixed, fmt.Sprintf(`<link rel="stylesheet" href="/file/site.css?kb=%d&ms=%d">`, 2*w, 150*w), "<style>"+styles(2*w)+"</style>")
		}, text},
		{"defer-css", func(w int, fixed bool) string {
			return fmt.Sprintf(`<link rel="stylesheet" href="/file/dialogs.css?kb=%d"%s>`, 160*w, either(fixed, "", ` media="print" onload="this.media='all'"`))
		}, text},
		{"eager-lcp-image", func(w int, _ bool) string {
			return fmt.Sprintf(`<link rel="stylesheet" href="/file/site.css?kb=2&ms=%d">`, 300*w)
		}, func(_ int, fixed bool) string {
			return `<img src="/file/hero.jpg?width=660" ` + hero + either(fixed, ` loading="lazy">`, ` fetchpriority="high">`) + words
		}},
		{"preload-lcp-image", func(w int, fixed bool) string {
			return either(fixed, "", `<link rel="preload" as="image" href="/file/hero.jpg?width=660" fetchpriority="high">`) +
				fmt.Sprintf(`<link rel="stylesheet" href="/file/hero.css?ms=%d">`, 300*w)
		}, func(int, bool) string { return `<div class="hero"></div>` + words }},
		{"optimize-images", nothing, func(w int, fixed bool) string {
			return fmt.Sprintf(`<img src="/file/hero.jpg?width=%s" %s>`, either(fixed, strconv.Itoa(1000+400*w), fmt.Sprint(1000+400*w, "&to=665")), hero) + words
		}},
		{"compress", func(w int, fixed bool) string {
			return fmt.Sprintf(`<script src="/file/app.js?kb=%d%s"></script>`, 120*w, either(fixed, "&plain", ""))
		}, text},
		{"minify", func(w int, fixed bool) string {
			return fmt.Sprintf(`<script src="/file/app.js?kb=%d&plain%s"></script>`, 30*w, either(fixed, "&comments", ""))
		}, text},
		{"preconnect", func(w int, fixed bool) string {
			return either(fixed, "", `<link rel="preconnect" href="`+other+`">`) + fmt.Sprintf(`<link rel="stylesheet" href="/file/far.css?ms=%d">`, 200*w)
		}, func(int, bool) string { return `<div class="hero"></div>` + words }},
		{"drop", func(w int, fixed bool) string {
			return either(fixed, fmt.Sprintf(`<script src="%s/file/tag.js?kb=%d&ms=%d"></script>`, other, 30*w, 250*w), "")
		}, text},
		{"font-display", func(w int, fixed bool) string {
			return fmt.Sprintf(`<style>@font-face { font-family: Brand; src: url(/file/brand.ttf?ms=%d);%s } body { font-family: Brand, "Liberation Mono" }</style>`,
				100*w, either(fixed, "", " font-display: swap;"))
		}, text},
		{"reserve-space", nothing, func(w int, fixed bool) string {
			return fmt.Sprintf(`<img src="/file/hero.jpg?width=380&ms=%d" alt=""%s>`, 500*w, either(fixed, "", ` width="380" height="285"`)) + words
		}},
	}
}

// Serve starts the site on loopback. Its third party is the same server, under the name localhost.
func Serve() *httptest.Server { return httptest.NewServer(Handler()) }

// Handler is the site. The page /all/1/ has four of the faults at once.
func Handler() http.Handler {
	var made sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		delay, _ := strconv.Atoi(r.FormValue("ms")) // 0 without one
		answer := time.After(time.Duration(delay) * time.Millisecond)
		once, _ := made.LoadOrStore(r.Host+r.RequestURI, sync.OnceValue(func() []byte { return content(r) }))
		body := once.(func() []byte)()
		if body == nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", mime.TypeByExtension(path.Ext(strings.TrimSuffix(r.URL.Path, "/")+either(strings.HasSuffix(r.URL.Path, "/"), "", ".html"))))
		if isPacked(r) {
			w.Header().Set("Content-Encoding", "gzip")
		}
		select {
		case <-answer:
			_, _ = w.Write(body)
		case <-r.Context().Done():
		}
	})
}

// Delayed is a site whose every answer first waits as long as delay says.
func Delayed(site http.Handler, delay func(*http.Request) time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		wait.Sleep(r.Context(), delay(r))
		site.ServeHTTP(w, r)
	})
}

func isPacked(r *http.Request) bool {
	return !r.URL.Query().Has("plain") && path.Ext(r.URL.Path) != ".jpg"
}

func content(r *http.Request) []byte {
	number := func(name string) int { n, _ := strconv.Atoi(r.FormValue(name)); return n }
	var data []byte
	switch name := path.Base(r.URL.Path); {
	case !strings.HasPrefix(r.URL.Path, "/file/"):
		data = page(r.URL.Path)
	case name == "hero.css":
		data = []byte(`.hero { width: 380px; height: 285px; background: url(hero.jpg?width=660) 0 0 / cover }`)
	case name == "far.css":
		data = []byte(`.hero { width: 380px; height: 285px; background: url(` + other + `/file/hero.jpg?width=660) 0 0 / cover }`)
	case name == "brand.ttf":
		data, _ = os.ReadFile("/usr/share/fonts/truetype/liberation/LiberationMono-Bold.ttf") // else it is not found
	case path.Ext(name) == ".css":
		data = []byte(styles(number("kb")))
	case path.Ext(name) == ".js":
		data = script(number("kb"), r.URL.Query().Has("comments"))
	case path.Ext(name) == ".jpg":
		return photo(number("width"), number("to"))
	}
	if data == nil {
		return nil
	}
	data = bytes.ReplaceAll(data, []byte(other), []byte("http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)))
	if !isPacked(r) {
		return data
	}
	var packed bytes.Buffer // which takes all
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}

func page(address string) []byte {
	parts := append(strings.Split(address, "/"), "", "", "")
	weight, _ := strconv.Atoi(parts[2]) // 0 for no page
	var head, body string
	for _, f := range Faults() {
		if f.Change == parts[1] || parts[1] == "all" && strings.Contains("defer-scripts compress optimize-images drop", f.Change) {
			fixed := parts[3] == "fixed.html"
			head += f.head(weight, fixed) + "\n"
			if body == "" || body == words {
				body = f.body(weight, fixed)
			}
		}
	}
	if body == "" || weight == 0 {
		return nil
	}
	return []byte("<!doctype html>\n<html>\n<head>\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n<link rel=\"icon\" href=\"data:,\">\n" +
		head + "</head>\n<body>\n" + body + "\n</body>\n</html>\n")
}

// styles has rules that match nothing, and compress as real ones do.
func styles(kb int) string {
	var css strings.Builder
	for random := rand.New(rand.NewPCG(1, 1)); css.Len() < kb<<10; {
		fmt.Fprintf(&css, ".c%x{margin:%dpx;color:#%06x}", random.Uint32(), random.IntN(40), random.IntN(1<<24))
	}
	return css.String()
}

// script has functions that are never called.
func script(kb int, comments bool) []byte {
	var js bytes.Buffer
	for random, size := rand.New(rand.NewPCG(2, 2)), 0; size < kb<<10; {
		n, _ := fmt.Fprintf(&js, "function f%x(e){return e.price*%d+e.tax%d}", random.Uint32(), 2+random.IntN(90), random.IntN(90))
		size += n
		if comments {
			js.WriteString("\n\n/**\n * Works out what an item costs with its tax, as the shop's terms say.\n * @param {Item} e\n */\n")
		}
	}
	return js.Bytes()
}

// photo is a grainy picture of a width. With to, it is that picture as an editor would save it at a smaller one.
func photo(width, to int) []byte {
	img, grain := image.NewRGBA(image.Rect(0, 0, width, width*3/4)), rand.New(rand.NewPCG(3, 3))
	for i := range width * width * 3 / 4 {
		x, y, g := i%width, i/width, grain.IntN(24)
		img.Set(x, y, color.RGBA{uint8(200*x/width + g), uint8(260*y/width + g), uint8(90 + 60*((40*x/width+30*y/width)%2) + g), 255}) //nolint:gosec // below 256
	}
	var out bytes.Buffer // which takes all
	if to == 0 {
		_ = jpeg.Encode(&out, img, nil)
		return out.Bytes()
	}
	small := image.NewRGBA(image.Rect(0, 0, to, to*3/4))
	draw.BiLinear.Scale(small, small.Bounds(), img, img.Bounds(), draw.Src, nil)
	_ = jpeg.Encode(&out, small, nil)
	return out.Bytes()
}
