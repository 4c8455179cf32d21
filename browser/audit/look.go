package audit

import (
	"bytes"
	"context"
	"hash/crc32"
	"image"
	"image/jpeg"
	"image/png"
	"strings"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"golang.org/x/image/draw"

	"slowlane/farm"
)

// Limits of a farm.Look.
const lookSide, maxLookLines = 128, 1000

// look sums up what the page shows now.
func (r *run) look(ctx context.Context) (*farm.Look, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	var text string
	if err := r.queryPage(ctx, `(document.body?.innerText ?? "").slice(0, 200000)`, &text); err != nil {
		return nil, err
	}
	shot, err := cdp.Call(ctx, r.tab, page.CaptureScreenshot, page.CaptureScreenshotParams{Format: page.CaptureScreenshotFormatJpeg, Quality: new(int64(80))})
	if err != nil {
		return nil, err
	}
	screen, err := jpeg.Decode(bytes.NewReader(shot.Data))
	if err != nil {
		return nil, err
	}
	size := screen.Bounds().Size()
	small := image.NewRGBA(image.Rectangle{Max: size.Mul(lookSide).Div(max(size.X, size.Y))})
	draw.BiLinear.Scale(small, small.Bounds(), screen, screen.Bounds(), draw.Src, nil)
	var packed bytes.Buffer
	err = png.Encode(&packed, small)
	look := &farm.Look{Thumbnail: packed.Bytes()}
	for line := range strings.Lines(text) {
		if line = strings.Join(strings.Fields(line), " "); line != "" && len(look.Lines) < maxLookLines {
			look.Lines = append(look.Lines, crc32.ChecksumIEEE([]byte(line)))
		}
	}
	return look, err
}
