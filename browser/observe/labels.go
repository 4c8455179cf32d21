package observe

import (
	"bytes"
	"context"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"

	"golang.org/x/image/draw"
	"golang.org/x/image/font"
	"golang.org/x/image/font/basicfont"
	"golang.org/x/image/math/fixed"

	"slowlane/farm"
)

var labelColour = image.NewUniform(color.RGBA{R: 200, B: 120, A: 255})

// label draws the refs on a screenshot of the viewport. Drawn in the page, they would be seen by its scripts.
func (c call) label(ctx context.Context, shot *farm.Image) (err error) {
	if shot.Labels, err = c.pages.Labels(ctx, c.TabID); err != nil {
		return err
	}
	taken, format, err := image.Decode(bytes.NewReader(shot.Data))
	if err != nil {
		return err
	}
	canvas := image.NewRGBA(taken.Bounds())
	draw.Draw(canvas, canvas.Bounds(), taken, image.Point{}, draw.Src)
	boxes := make([]image.Rectangle, len(shot.Labels))
	for i, l := range shot.Labels {
		px := func(css float64) int { return int(css * shot.Scale) }
		boxes[i] = image.Rect(px(l.X), px(l.Y), px(l.X+l.Width), px(l.Y+l.Height)).Intersect(canvas.Bounds())
		outline(canvas, boxes[i])
	}
	for i, l := range shot.Labels { // after all outlines, so that none crosses a tag
		tag(canvas, boxes[i].Min, l.Ref, max(1, shot.Scale))
	}
	var out bytes.Buffer
	if format == "jpeg" {
		err = jpeg.Encode(&out, canvas, &jpeg.Options{Quality: 85})
	} else {
		err = png.Encode(&out, canvas)
	}
	shot.Data = out.Bytes()
	return err
}

func outline(canvas draw.Image, box image.Rectangle) {
	inner := box.Inset(1)
	for _, edge := range []image.Rectangle{
		image.Rect(box.Min.X, box.Min.Y, box.Max.X, inner.Min.Y), image.Rect(box.Min.X, inner.Max.Y, box.Max.X, box.Max.Y),
		image.Rect(box.Min.X, box.Min.Y, inner.Min.X, box.Max.Y), image.Rect(inner.Max.X, box.Min.Y, box.Max.X, box.Max.Y),
	} {
		draw.Draw(canvas, edge, labelColour, image.Point{}, draw.Src)
	}
}

// tag writes text across a box's top left corner, mostly above the box.
func tag(canvas draw.Image, corner image.Point, text string, scale float64) {
	face := basicfont.Face7x13
	small := image.NewRGBA(image.Rect(0, 0, len(text)*face.Advance+2, face.Height-1))
	draw.Draw(small, small.Bounds(), labelColour, image.Point{}, draw.Src)
	(&font.Drawer{Dst: small, Src: image.White, Face: face, Dot: fixed.P(1, face.Ascent-1)}).DrawString(text)
	size := image.Pt(int(float64(small.Bounds().Dx())*scale), int(float64(small.Bounds().Dy())*scale))
	corner = image.Pt(min(corner.X, canvas.Bounds().Dx()-size.X), max(0, corner.Y-size.Y*2/3))
	draw.ApproxBiLinear.Scale(canvas, image.Rectangle{corner, corner.Add(size)}, small, small.Bounds(), draw.Src, nil)
}
