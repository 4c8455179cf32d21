// Package hands tests, from outside, how agents touch and see a page: real widgets, screenshots, videos, and MCP's links to them.
package hands

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

func TestMain(m *testing.M) { ft.Main(m) }

func serve(t *testing.T) string {
	const busy = "for (const until = Date.now() + 600; Date.now() < until;);"
	pages := map[string]string{
		"/touch": `<button ontouchend="` + busy + `" onpointerdown="out.textContent = event.pointerType">Tap</button><p id=out>`,
		"/lazy": strings.Repeat(`<div style="height: 900px"></div><img loading=lazy width=400 height=200 src="/red.svg?N">`, 4) +
			`<div style="height: 900px"></div><img id=own data-src="/red.svg?own" width=400 height=200>
			<script>new IntersectionObserver(([e]) => e.isIntersecting && (own.src = own.dataset.src)).observe(own)</script>`,
		"/dot":   `<canvas width=300 height=300 onclick="document.title = [event.offsetX, event.offsetY]"></canvas><div style="position: absolute; left: 120px; top: 200px; width: 4px; height: 4px; background: red; pointer-events: none"></div>`,
		"/paint": `<body style="background: red"><button onclick="document.body.style.background = 'blue'">Blue</button>`,
	}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/red.svg" {
			w.Header().Set("Content-Type", "image/svg+xml")
			fmt.Fprint(w, `<svg xmlns="http://www.w3.org/2000/svg" width="400" height="200"><rect width="400" height="200" fill="red"/></svg>`)
			return
		}
		page := pages[r.URL.Path]
		for n := range strings.Count(page, "?N") {
			page = strings.Replace(page, "?N", fmt.Sprint("?", n), 1)
		}
		fmt.Fprint(w, `<!doctype html><meta name=viewport content="width=device-width"><link rel=icon href="data:,"><style>body { margin: 0 }</style><h1 hidden>Page</h1>`+page)
	}))
	t.Cleanup(site.Close)
	return site.URL
}

// lab is a farm and a site.
type lab struct {
	*ft.Farm
	site string
}

func get[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		ft.Must(t, err)
		return v
	}
}

func (l lab) open(t *testing.T, path, more string) string {
	id := l.Lease(fmt.Sprintf(`{"url": %q, "device": "mobile"%s}`, l.site+path, more)).ID
	t.Cleanup(func() { l.Request(http.MethodDelete, "/v1/sessions/"+id, "") })
	return id
}

func (l lab) steps(t *testing.T, id string, steps ...farm.Step) farm.StepsReply {
	t.Helper()
	return get(l.Steps(t.Context(), id, farm.StepsRequest{Steps: steps}))(t)
}

func (l lab) screenshot(t *testing.T, id string, options farm.ObserveOptions) (farm.Observation, image.Image) {
	t.Helper()
	seen := get(l.Observe(t.Context(), id, "screenshot", options))(t)
	return seen, get(png.Decode(bytes.NewReader(seen.Image.Data)))(t)
}

func isRed(picture image.Image, x, y int) bool {
	r, g, b, _ := picture.At(x, y).RGBA()
	return r > 0xf000 && g+b < 0x2000
}

func TestHands(t *testing.T) {
	l := lab{ft.Up(t, "--slots", "5", "--cpus", "64"), serve(t)}
	for _, device := range []string{"desktop", "mobile"} {
		t.Run("widgets on "+device, func(t *testing.T) {
			var done []struct{ Name string }
			l.Node(&done, "../clients/tasks/run.js", "widgets", "No Throttle", device) // It fails unless every outcome is right.
			if len(done) != 5 {
				t.Errorf("finished %v", done)
			}
		})
	}
	t.Run("a slow touch handler counts", func(t *testing.T) {
		id := l.open(t, "/touch", "")
		reply := l.steps(t, id, farm.Step{Action: farm.ActionClick, Target: "button"})
		inp := get(l.Observe(t.Context(), id, "vitals", farm.ObserveOptions{}))(t).Vitals.INP
		if !strings.Contains(reply.Snapshot, `"touch"`) || reply.Results[0].DurationMS < 590 || inp.Value == nil || *inp.Value < 590 {
			t.Errorf("the tap gave %s in %v ms, and INP is %s", reply, reply.Results[0].DurationMS, inp)
		}
	})
	t.Run("a whole page has its lazy pictures", func(t *testing.T) {
		id, pictures := l.open(t, "/lazy", ""), 0
		for options := (farm.ObserveOptions{FullPage: true}); ; {
			seen, picture := l.screenshot(t, id, options)
			for y := 1; y < picture.Bounds().Dy(); y++ {
				if isRed(picture, 20, y) && !isRed(picture, 20, y-1) {
					pictures++
				}
			}
			if options = (farm.ObserveOptions{Cursor: seen.Cursor}); seen.Cursor == "" {
				break
			}
		}
		if scroll := l.steps(t, id, farm.Step{Action: farm.ActionEval, Value: "scrollY"}).Results[0].Value; pictures != 5 || fmt.Sprint(scroll) != "0" {
			t.Errorf("it shows %d pictures, and has scrolled to %v", pictures, scroll)
		}
	})
	t.Run("a screenshot's pixel leads to its position", func(t *testing.T) {
		id := l.open(t, "/dot", "")
		seen, picture := l.screenshot(t, id, farm.ObserveOptions{Labels: true})
		var at farm.Point
		for i := 0; at.X == 0 && i < seen.Image.Width*seen.Image.Height; i++ {
			if x, y := i%seen.Image.Width, i/seen.Image.Width; isRed(picture, x, y) {
				at = farm.Point{X: float64(x) / seen.Image.Scale, Y: float64(y) / seen.Image.Scale}
			}
		}
		if title := l.steps(t, id, farm.Step{Action: farm.ActionClick, At: &at}).Title; title != "120,200" {
			t.Errorf("the click at %v came to %s", at, title)
		}
		labels := seen.Image.Labels
		if len(labels) != 1 || labels[0].Width != 300 || picture.At(0, 100) == picture.At(50, 100) {
			t.Fatalf("the labels are %v, or are not drawn", labels)
		}
		if title := l.steps(t, id, farm.Step{Action: farm.ActionClick, Target: labels[0].Ref}).Title; title != "150,150" {
			t.Errorf("the click on the label's ref came to %s", title)
		}
	})
	t.Run("videos", func(t *testing.T) { testVideos(t, l) })
	t.Run("links", func(t *testing.T) { testLinks(t, l) })
}
