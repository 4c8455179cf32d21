package observe

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"image"
	_ "image/jpeg" // for image.DecodeConfig
	_ "image/png"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	cdpio "github.com/chromedp/cdproto/io"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

// minScale is how far a tall page is shrunk to fit one image. Less would leave
// nothing legible, so a taller one is cut into parts.
const minScale = 1.0 / 3

// maxPNGBytes keeps an image, in base64, under the 5 MB that models take.
const maxPNGBytes = 3 << 20

// shot is a region of a tab's top document, in CSS pixels.
type shot struct {
	x, y, width, height float64
	// ratio is the device's pixels for a CSS pixel, and zoom the page's own scale.
	ratio, zoom float64
	// whole marks the viewport itself, and beyond a region that reaches out of it.
	whole, beyond bool
	// unloaded counts the pictures that had not arrived.
	unloaded int
}

func (c call) screenshot(ctx context.Context) (result, error) {
	var s shot
	err := c.withTab(ctx, func(ctx context.Context, tab *chrome.Target) (err error) {
		c.TabID = tab.TabID // later parts are of the same tab
		s, err = c.locate(ctx, tab)
		return err
	})
	height := int(math.Ceil(s.height))
	return result{length: height, page: func(ctx context.Context, from, _ int) (reply farm.Observation, next int, err error) {
		part := s
		if tallest := int(max(s.width, farm.MaxImageSide/minScale)); !s.whole && height > tallest {
			to := min(height, from+tallest)
			part.y, part.height, next = s.y+float64(from), float64(to-from), to%height
			reply.Warning = fmt.Sprintf("this is %d to %d of %d CSS pixels from the top", from, to, height)
		}
		if s.unloaded > 0 {
			reply.Warning = strings.TrimPrefix(fmt.Sprintf("%s; pictures that were still loading: %d", reply.Warning, s.unloaded), "; ")
		}
		err = c.withTab(ctx, func(ctx context.Context, tab *chrome.Target) error {
			capture := func() (err error) {
				reply.Image, err = part.capture(ctx, tab, cmp.Or(c.Format, "png"))
				if err == nil && c.Format == "" && len(reply.Image.Data) > maxPNGBytes {
					reply.Image, err = part.capture(ctx, tab, "jpeg")
				}
				if err != nil {
					return err
				}
				reply.Image.Scale, reply.Image.Origin, reply.Image.Top = farm.Round(float64(reply.Image.Width)/part.width, 3), c.origin(), part.y-s.y
				if c.Labels {
					return c.label(ctx, reply.Image)
				}
				return nil
			}
			if part.whole {
				return capture()
			}
			return untimed(ctx, tab, capture)
		})
		return reply, next, err
	}}, err
}

func (c call) origin() string {
	switch {
	case c.Target != "":
		return "target"
	case c.FullPage:
		return "page"
	}
	return "viewport"
}

//go:embed lazy.js
var lazyScript string

// lazyWithin is how long a screenshot of the whole page waits for lazy pictures.
const lazyWithin = 10 * time.Second

func (c call) locate(ctx context.Context, tab *chrome.Target) (s shot, err error) {
	if c.FullPage {
		call := fmt.Sprintf("%s(%d)", strings.TrimRight(lazyScript, ";\r\n"), lazyWithin.Milliseconds())
		if err := untimed(ctx, tab, func() error { return askFrame(ctx, tab, tab.FrameID(), call, &s.unloaded) }); err != nil {
			return s, err
		}
	}
	if c.Target != "" {
		err := untimed(ctx, tab, func() (err error) {
			s.x, s.y, s.width, s.height, err = c.pages.Box(ctx, tab.TabID, c.Target)
			return err
		})
		if err != nil {
			return s, err
		}
	}
	if err := askFrame(ctx, tab, tab.FrameID(), "devicePixelRatio", &s.ratio); err != nil {
		return s, err
	}
	layout, err := cdp.Call(ctx, tab, page.GetLayoutMetrics, cdp.Empty{})
	if err != nil {
		return s, err
	}
	view := layout.CSSVisualViewport
	s.zoom = view.Scale
	switch {
	case c.FullPage:
		s.width, s.height = layout.CSSContentSize.Width, layout.CSSContentSize.Height
	case c.Target == "":
		s.x, s.y, s.width, s.height, s.whole = view.PageX, view.PageY, view.ClientWidth, view.ClientHeight, true
	}
	if s.width < 1 || s.height < 1 {
		return s, farm.Errorf(http.StatusConflict, farm.CodeNotVisible, "there is nothing to show: the area is %.0f by %.0f pixels", s.width, s.height).
			WithHint("Choose an element that is displayed.")
	}
	s.beyond = s.x < view.PageX || s.y < view.PageY || s.x+s.width > view.PageX+view.ClientWidth+1 || s.y+s.height > view.PageY+view.ClientHeight+1
	return s, nil
}

func (s shot) capture(ctx context.Context, tab *chrome.Target, format string) (*farm.Image, error) {
	params := page.CaptureScreenshotParams{Format: page.CaptureScreenshotFormat(format), CaptureBeyondViewport: &s.beyond}
	scale := min(s.zoom, farm.MaxImageSide/(s.ratio*max(s.width, s.height)))
	// A raw client's own pixel ratio may apply to the page but not to our capture,
	// or the reverse, so the size is checked and corrected once.
	for range 2 {
		if !s.whole || scale != s.zoom { // a clip makes Chrome resize the view for a moment
			thinnest := 1 / (scale * min(s.ratio, 1))
			params.Clip = &page.Viewport{X: s.x, Y: s.y, Width: max(s.width, thinnest), Height: max(s.height, thinnest), Scale: scale}
		}
		reply, err := cdp.Call(ctx, tab, page.CaptureScreenshot, params)
		if err != nil {
			return nil, err
		}
		size, _, err := image.DecodeConfig(bytes.NewReader(reply.Data))
		if err != nil {
			return nil, fmt.Errorf("reading a screenshot: %w", err)
		}
		longest := max(size.Width, size.Height)
		if longest <= farm.MaxImageSide {
			return &farm.Image{ContentType: "image/" + format, Width: size.Width, Height: size.Height, Data: reply.Data}, nil
		}
		scale *= (farm.MaxImageSide - 1) / float64(longest)
	}
	return nil, fmt.Errorf("the screenshot did not shrink to %d pixels", farm.MaxImageSide)
}

func (c call) pdf(ctx context.Context) (result, error) {
	var file farm.Artifact
	err := c.withTab(ctx, func(ctx context.Context, tab *chrome.Target) (err error) {
		var printed page.PrintToPDFResult
		params := page.PrintToPDFParams{TransferMode: page.PrintToPDFTransferModeReturnAsStream, PrintBackground: new(true), PreferCSSPageSize: new(true)}
		if err := untimed(ctx, tab, func() error { return chrome.CallInto(ctx, tab, page.PrintToPDF, params, &printed) }); err != nil {
			return err
		}
		defer chrome.Send(tab, cdpio.Close, cdpio.CloseParams{Handle: printed.Stream})
		file, err = c.options.Files.Create("pdf", "page.pdf", "application/pdf", func(w io.Writer) error {
			for {
				chunk, err := cdp.Call(ctx, tab, cdpio.Read, cdpio.ReadParams{Handle: printed.Stream, Size: 512 << 10})
				if err != nil {
					return err
				}
				if _, err := w.Write(chunk.Data); err != nil || chunk.EOF {
					return err
				}
			}
		})
		return err
	})
	return single(farm.Observation{Artifact: &file}), err
}
