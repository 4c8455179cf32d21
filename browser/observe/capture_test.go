package observe

import (
	"bytes"
	"image"
	"strings"
	"testing"

	"slowlane/farm"
)

// wantImage checks a screenshot's size, within rounding, and its color at the
// top and at the bottom.
func wantImage(t *testing.T, reply *farm.Observation, width, height int, top, bottom string) {
	t.Helper()
	img, format, err := image.Decode(bytes.NewReader(reply.Image.Data))
	must(t, err)
	size := img.Bounds().Size()
	colorAt := func(y int) string {
		r, g, b, _ := img.At(size.X/2, y).RGBA()
		return map[[3]uint32]string{{1, 0, 0}: "red", {0, 1, 0}: "green", {0, 0, 1}: "blue"}[[3]uint32{r >> 15, g >> 15, b >> 15}]
	}
	if max(size.X-width, width-size.X, size.Y-height, height-size.Y) > 2 || max(size.X, size.Y) > farm.MaxImageSide ||
		size != image.Pt(reply.Image.Width, reply.Image.Height) || reply.Image.ContentType != "image/"+format ||
		colorAt(2) != top || colorAt(size.Y-3) != bottom {
		t.Errorf("a %s of %v from %s to %s; want %dx%d from %s to %s", format, size, colorAt(2), colorAt(size.Y-3), width, height, top, bottom)
	}
}

func TestScreenshots(t *testing.T) {
	l := newLease(t, "/colors.html")
	screen := func(width, height int, ratio float64) {
		must(t, l.tab.Call(t.Context(), "Emulation.setDeviceMetricsOverride", map[string]any{
			"width": width, "height": height, "deviceScaleFactor": ratio, "mobile": ratio > 1,
		}, nil))
	}
	screen(1000, 600, 1)
	wantImage(t, l.observe("screenshot", options{}), 1000, 600, "red", "red")
	wantImage(t, l.observe("screenshot", options{Target: "#green", Format: "jpeg"}), 200, 100, "green", "green")
	wantImage(t, l.observe("screenshot", options{FullPage: true}), 523, 1568, "red", "blue")

	screen(400, 800, 3)
	l.eval("scrollTo(0, 1800)")
	wantImage(t, l.observe("screenshot", options{}), 784, 1568, "red", "blue")
	wantImage(t, l.observe("screenshot", options{Target: "#green"}), 600, 300, "green", "green")

	screen(900, 600, 1)
	l.eval(`document.getElementById("blue").style.height = "2000000px"`)
	first := l.observe("screenshot", options{FullPage: true})
	wantImage(t, first, 300, 1568, "red", "blue")
	wantImage(t, l.observe("screenshot", options{Cursor: first.Cursor}), 300, 1568, "blue", "blue")

	l.eval(`document.getElementById("green").hidden = true`)
	l.wantError("not_visible", "screenshot", options{Target: "#green"})
}

func TestPDF(t *testing.T) {
	l := newLease(t, "/colors.html")
	file := l.observe("pdf", options{}).Artifact
	if pdf := l.file(file.ID); !strings.HasPrefix(pdf, "%PDF-") || !strings.Contains(pdf, "%%EOF") || int64(len(pdf)) != file.Bytes {
		t.Errorf("%+v is no whole PDF: %.20q", file, pdf)
	}
}
