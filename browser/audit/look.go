package audit

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"hash/crc32"
	"image"
	"image/jpeg"
	"image/png"
	"strings"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"golang.org/x/image/draw"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

// Limits of a farm.Look: the pixels of a screen's longer side, the screens, and the lines.
const lookSide, maxLookScreens, maxLookLines = 128, 12, 1000

// oversampling is how much finer than its thumbnail Chrome draws the page, so that each pixel is the mean of many.
const oversampling = 3

// askShown also takes out what is lazy and off the screen: which of it has loaded is chance, and the capture would load the rest.
const askShown = `(() => {
	const text = (document.body?.innerText ?? "").slice(0, 200000);
	const isOff = (box) => box.top >= innerHeight || box.bottom <= 0 || box.left >= innerWidth;
	globalThis.takenOut = [...document.querySelectorAll("[loading=lazy i]")].filter((e) => isOff(e.getBoundingClientRect())).map((e) => [e, e.style.cssText]);
	for (const [e] of takenOut) e.style.setProperty("display", "none", "important");
	return {text, ratio: devicePixelRatio};
})()`

//go:embed look_further.js
var lookFurtherScript string

// look sums up what the page shows now, and then what it would show to somebody who scrolls.
func (r *run) look(ctx context.Context) (*farm.Look, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	var shown struct {
		Text  string
		Ratio float64
	}
	if err := r.queryPage(ctx, askShown, &shown); err != nil {
		return nil, err
	}
	layout, err := cdp.Call(ctx, r.tab, page.GetLayoutMetrics, cdp.Empty{})
	if err != nil {
		return nil, err
	}
	// The capture resizes the view for a moment, to which the page must not react. Its run is over.
	if err := cmp.Or(
		chrome.Do(ctx, r.tab, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}),
		chrome.Do(ctx, r.tab, network.SetBlockedURLs, network.SetBlockedURLsParams{URLPatterns: []*network.BlockPattern{{URLPattern: "*://*:*/*", Block: true}}}),
	); err != nil {
		return nil, err
	}
	view := layout.CSSLayoutViewport
	width, screen := float64(view.ClientWidth), float64(view.ClientHeight)
	height, scale := min(max(layout.CSSContentSize.Height, screen), maxLookScreens*screen), lookSide/max(width, screen)
	shot, err := cdp.Call(ctx, r.tab, page.CaptureScreenshot, page.CaptureScreenshotParams{
		Format: page.CaptureScreenshotFormatJpeg, Quality: new(int64(90)), CaptureBeyondViewport: new(true),
		Clip: &page.Viewport{X: float64(view.PageX), Y: max(0, float64(view.PageY)+screen-height), Width: width, Height: height, Scale: oversampling * scale / shown.Ratio},
	})
	if err != nil {
		return nil, err
	}
	picture, err := jpeg.Decode(bytes.NewReader(shot.Data))
	if err != nil {
		return nil, err
	}
	small := image.NewRGBA(image.Rect(0, 0, int(width*scale), int(height*scale)))
	draw.BiLinear.Scale(small, small.Bounds(), picture, picture.Bounds(), draw.Src, nil)
	var packed bytes.Buffer
	if err := png.Encode(&packed, small); err != nil {
		return nil, err
	}
	look := &farm.Look{Thumbnail: packed.Bytes(), Lines: hashLines(shown.Text)}
	return look, r.lookFurther(ctx, look)
}

func hashLines(text string) (hashes []uint32) {
	for line := range strings.Lines(text) {
		if line = strings.Join(strings.Fields(line), " "); line != "" && len(hashes) < maxLookLines {
			hashes = append(hashes, crc32.ChecksumIEEE([]byte(line)))
		}
	}
	return hashes
}

// lookFurther scrolls through the page and its boxes. No request leaves, so it sees what scripts do and ask for.
func (r *run) lookFurther(ctx context.Context, look *farm.Look) error {
	if err := chrome.Do(ctx, r.tab, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: false}); err != nil {
		return err
	}
	var further string
	err := r.queryPage(ctx, fmt.Sprintf("%s(%d)", strings.TrimRight(lookFurtherScript, ";\r\n"), maxLookScreens), &further)
	if err != nil {
		return err
	}
	look.Further = hashLines(further)
	// The block on requests ends a moment before a closing tab does.
	return chrome.Do(ctx, r.tab, page.SetWebLifecycleState, page.SetWebLifecycleStateParams{State: page.SetWebLifecycleStateStateFrozen})
}
