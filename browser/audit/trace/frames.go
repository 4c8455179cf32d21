package trace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"math"
	"slices"
)

// maxFramePixels bounds a screenshot that is decoded. Chrome's are at most 500 by 500.
const maxFramePixels = 2000 * 2000

func distinctFrames(frames []Frame, origin float64) []Frame {
	frames = slices.DeleteFunc(frames, func(f Frame) bool { return f.Time < origin })
	slices.SortStableFunc(frames, func(a, b Frame) int { return cmp.Compare(a.Time, b.Time) })
	frames = slices.CompactFunc(frames, func(a, b Frame) bool { return bytes.Equal(a.JPEG, b.JPEG) })
	for i := range frames {
		frames[i].Time -= origin
	}
	return frames
}

// histogram counts each channel's values over the pixels that are not white.
type histogram [3][256]int

func histogramOf(data []byte) (*histogram, error) {
	if c, err := jpeg.DecodeConfig(bytes.NewReader(data)); err != nil || c.Width*c.Height > maxFramePixels {
		return nil, errors.New("a screenshot is not a JPEG of a usable size")
	}
	decoded, err := jpeg.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("a screenshot is damaged: %w", err)
	}
	img, ok := decoded.(*image.YCbCr)
	if !ok {
		return nil, errors.New("a screenshot is not in colour")
	}
	var h histogram
	for y := range img.Rect.Dy() {
		for x := range img.Rect.Dx() {
			c := img.COffset(x, y)
			if r, g, b := color.YCbCrToRGB(img.Y[img.YOffset(x, y)], img.Cb[c], img.Cr[c]); min(r, g, b) < 249 {
				h[0][r]++
				h[1][g]++
				h[2][b]++
			}
		}
	}
	return &h, nil
}

// progress is how much of target's colours h has, in whole percent.
func (h *histogram) progress(target *histogram) int {
	var have, want int
	for channel := range h {
		for value, count := range target[channel] {
			have += min(h[channel][value], count)
			want += count
		}
	}
	if want == 0 {
		return 100
	}
	return have * 100 / want
}

// SpeedIndex returns the area above the curve of visual progress, which runs from a white screen to
// the last screenshot.
func (p *Page) SpeedIndex() (float64, error) {
	if len(p.Frames) == 0 {
		return 0, errors.New("the trace has no screenshots")
	}
	frames := append([]Frame{{}}, p.Frames...) // the white screen
	last := len(frames) - 1
	target, err := histogramOf(frames[last].JPEG)
	if err != nil {
		return 0, err
	}
	if *target == (histogram{}) {
		return 0, errors.New("the page ended up blank")
	}
	progress := make([]int, len(frames))
	progress[last] = 100

	// Decoding is costly. As in Lighthouse, frames between two that are close in both time and progress
	// are taken to equal the first: the tolerance is 5 points at once, 3 after a second, and none after 4.4 s.
	var fill func(low, high int) error
	fill = func(low, high int) error {
		tolerance := 6*math.Pow(2.0/3, (frames[high].Time-frames[low].Time)/1000) - 1
		if high-low < 2 || math.Abs(float64(progress[high]-progress[low])) < tolerance {
			for i := low + 1; i < high; i++ {
				progress[i] = progress[low]
			}
			return nil
		}
		middle := (low + high) / 2
		h, err := histogramOf(frames[middle].JPEG)
		if err != nil {
			return err
		}
		progress[middle] = h.progress(target)
		return errors.Join(fill(low, middle), fill(middle, high))
	}
	if err := fill(0, last); err != nil {
		return 0, err
	}
	var index float64
	for i := range last {
		index += (frames[i+1].Time - frames[i].Time) * float64(100-progress[i]) / 100
	}
	return index, nil
}

// Filmstrip returns what the screen showed at n even steps up to until. Steps before the first
// screenshot are left out.
func (p *Page) Filmstrip(n int, until float64) (strip []Frame) {
	for step := 1; step <= n; step++ {
		at := until * float64(step) / float64(n)
		if shown, _ := slices.BinarySearchFunc(p.Frames, at+0.001, func(f Frame, at float64) int { return cmp.Compare(f.Time, at) }); shown > 0 {
			strip = append(strip, Frame{at, p.Frames[shown-1].JPEG})
		}
	}
	return strip
}
