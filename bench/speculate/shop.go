package main

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"html/template"
	"image"
	"image/color"
	"image/jpeg"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"time"

	"slowlane/internal/wait"
)

// The shop's catalogue may be cached, and is answered at once as by a CDN. What is personal
// or searched for may not, and takes the server a while.
const (
	catalogue  = "public, max-age=300"
	lasting    = "public, max-age=31536000, immutable"
	personal   = "no-store"
	dynamicFor = 200 * time.Millisecond
	searchFor  = 600 * time.Millisecond
)

var (
	departments = []string{"camping", "cycling", "garden", "kitchen", "music"}
	layout      = template.Must(template.ParseFS(files, "testdata/shop.html"))
)

type shopLink struct{ URL, Text, Photo string }

type shopPage struct {
	ID, Title, Photo, Product string
	Links                     []shopLink
	Text                      []string
}

func randomFor(name string) *rand.Rand {
	h := fnv.New64()
	_, _ = h.Write([]byte(name))
	return rand.New(rand.NewPCG(h.Sum64(), 1))
}

// prose is about 20 KB of text that compresses like language.
func prose(name string) (paragraphs []string) {
	r := randomFor(name)
	words := rand.NewZipf(r, 1.1, 2, 5000)
	for range 40 {
		var b strings.Builder
		for range 80 {
			n := words.Uint64()
			fmt.Fprintf(&b, "%x ", n*2654435761%(1<<(12+n%5*4)))
		}
		paragraphs = append(paragraphs, b.String())
	}
	return paragraphs
}

// photo is a grainy gradient, which compresses about as well as a photograph.
func photo(name string, width, height int) ([]byte, error) {
	img, grain := image.NewRGBA(image.Rect(0, 0, width, height)), randomFor(name)
	for y := range height {
		for x := range width {
			g := grain.IntN(24)
			img.Set(x, y, color.RGBA{uint8(x/4 + g), uint8(y/3 + g), uint8(140 + g), 255})
		}
	}
	var out bytes.Buffer
	err := jpeg.Encode(&out, img, nil)
	return out.Bytes(), err
}

func products(department string) (links []shopLink) {
	for i := range 6 {
		id := fmt.Sprint(department, "-", i)
		links = append(links, shopLink{"/product/" + id, "Product " + id, id})
	}
	return links
}

func (s *site) addShop(mux *http.ServeMux) {
	route := func(pattern, caching string, think time.Duration, extension string, build func(id string) ([]byte, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			wait.Sleep(r.Context(), think)
			w.Header().Set("Cache-Control", caching)
			s.send(w, r, r.URL.RequestURI()+extension, time.Time{}, func() ([]byte, error) { return build(r.PathValue("id") + r.URL.Query().Get("q")) })
		})
	}
	page := func(kind, path, caching string, think time.Duration, fill func(id string) shopPage) {
		route("GET "+path, caching, think, ".html", func(id string) ([]byte, error) {
			p := fill(id)
			p.ID, p.Title = kind+"-"+id, kind+" "+id
			p.Text = prose(p.ID)
			var out bytes.Buffer
			err := layout.Execute(&out, p)
			return out.Bytes(), err
		})
	}
	list := func(prefix string) func(string) shopPage {
		return func(string) (p shopPage) {
			for _, d := range departments {
				p.Links = append(p.Links, shopLink{URL: prefix + d, Text: d})
			}
			return p
		}
	}
	page("home", "/shop", catalogue, 0, list("/department/"))
	page("department", "/department/{id}", catalogue, 0, func(id string) shopPage { return shopPage{Links: products(id)} })
	page("product", "/product/{id}", catalogue, 0, func(id string) shopPage {
		return shopPage{Photo: id, Product: id, Links: []shopLink{{URL: "/reviews/" + id, Text: "Reviews"}}}
	})
	page("reviews", "/reviews/{id}", catalogue, 0, func(id string) shopPage { return shopPage{Photo: id + "-in-use"} })
	page("search", "/search", personal, searchFor, func(id string) shopPage { return shopPage{Links: products(id)} })
	page("orders", "/orders", personal, dynamicFor, list("/order/"))
	page("order", "/order/{id}", personal, dynamicFor, func(id string) shopPage { return shopPage{Links: []shopLink{{URL: "/parcel/" + id, Text: "Track"}}} })
	page("parcel", "/parcel/{id}", personal, dynamicFor, func(string) shopPage { return shopPage{} })

	text := func(s string) func(string) ([]byte, error) {
		return func(string) ([]byte, error) { return []byte(s), nil }
	}
	route("GET /stock/{id}", personal, dynamicFor, ".html", text("In stock"))
	route("POST /cart/{id}", personal, dynamicFor, ".html", text("Added"))
	route("GET /photo/small/{id}", lasting, 0, ".jpg", func(id string) ([]byte, error) { return photo(id, 240, 180) })
	route("GET /photo/large/{id}", lasting, 0, ".jpg", func(id string) ([]byte, error) { return photo(id, 640, 480) })
	route("GET /static/jquery.js", lasting, 0, "", func(string) ([]byte, error) { return os.ReadFile(pythonDocs + "/_static/jquery.js") })
	route("GET /static/{id}", lasting, 0, "", func(id string) ([]byte, error) { return files.ReadFile("testdata/" + id) })
}
