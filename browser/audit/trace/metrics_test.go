package trace

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// Times are drawn on a coarse grid, so that edges meet and a model can try every moment.
const step = 250

func drawPage(t *rapid.T) *Page {
	p := &Page{FCP: drawTime(t, 1, 20), DOMContentLoaded: drawTime(t, 1, 20)}
	var at float64
	for range rapid.IntRange(0, 6).Draw(t, "tasks") {
		start := at + drawTime(t, 0, 28)
		at = start + drawTime(t, 1, 4)
		p.LongTasks = append(p.LongTasks, Task{Start: start, End: at})
	}
	p.End = at + drawTime(t, 0, 60)
	return p
}

func drawTime(t *rapid.T, from, to int) float64 {
	return float64(rapid.IntRange(from, to).Draw(t, "time") * step)
}

func TestInteractiveMatchesASearchOfEveryWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawPage(t)
		var requests []Period
		for range rapid.IntRange(0, 8).Draw(t, "requests") {
			start := drawTime(t, 0, 60)
			requests = append(requests, Period{start, start + drawTime(t, 1, 40)})
		}
		quietAt := func(at float64) bool {
			open := slices.DeleteFunc(slices.Clone(requests), func(r Period) bool { return at < r.Start || at > r.End })
			return len(open) <= 2 && !slices.ContainsFunc(p.LongTasks, func(t Task) bool { return t.Start < at && at < t.End })
		}
		want, found, since := max(p.FCP, p.DOMContentLoaded), false, p.FCP
		for at := p.FCP; at < p.End && !found; at += step {
			if !quietAt(at + step/2) {
				since = at + step
			}
			found = at+step-since >= 5000
		}
		for _, task := range p.LongTasks {
			if task.End <= since {
				want = max(want, task.End)
			}
		}
		if got, ok := p.Interactive(requests, p.End); ok != found || ok && got != want {
			t.Fatalf("got %v, %v; want %v, %v", got, ok, want, found)
		}
	})
}

func TestBlockingTimeCountsOnlyWhatLiesInItsRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, until := drawPage(t), drawTime(t, 0, 200)
		var want float64
		for _, task := range p.LongTasks {
			for ms, inRange := task.Start, 0; ms < task.End; ms++ {
				if ms >= p.FCP && ms < until {
					inRange++
					if inRange > 50 {
						want++
					}
				}
			}
		}
		if got := p.BlockingTime(until); got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestLayoutShiftIsTheWorstWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var p Page
		var at float64
		for range rapid.IntRange(0, 30).Draw(t, "shifts") {
			at += drawTime(t, 0, 5)
			p.Shifts = append(p.Shifts, Shift{Time: at, Score: float64(rapid.IntRange(1, 64).Draw(t, "score")) / 64})
		}
		var want float64
		for rest := p.Shifts; len(rest) > 0; {
			n, sum := 1, rest[0].Score
			for ; n < len(rest) && rest[n].Time <= min(rest[n-1].Time+1000, rest[0].Time+5000); n++ {
				sum += rest[n].Score
			}
			want, rest = max(want, sum), rest[n:]
		}
		if got := p.LayoutShift(); got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

// screen is a white screenshot whose top quarters are black.
func screen(quarters int) []byte {
	img := image.NewRGBA(image.Rect(0, 0, 64, 64))
	draw.Draw(img, img.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(img, image.Rect(0, 0, 64, 16*quarters), image.NewUniform(color.Black), image.Point{}, draw.Src)
	var data bytes.Buffer
	_ = jpeg.Encode(&data, img, nil)
	return data.Bytes()
}

func TestSpeedIndexIsTheAreaAboveVisualProgress(t *testing.T) {
	p := Page{Frames: []Frame{{500, screen(0)}, {1000, screen(1)}, {2000, screen(3)}, {4000, screen(4)}}}
	if got, err := p.SpeedIndex(); err != nil || math.Abs(got-(1000+0.75*1000+0.25*2000)) > 1 {
		t.Errorf("got %v, %v", got, err)
	}
	if strip := p.Filmstrip(4, 4000); len(strip) != 4 || !bytes.Equal(strip[2].JPEG, screen(3)) || !bytes.Equal(strip[3].JPEG, screen(4)) {
		t.Errorf("the filmstrip has the wrong frames")
	}
	for _, frames := range [][]Frame{nil, {{500, screen(0)}}, {{500, []byte("no image")}}} {
		if got, err := (&Page{Frames: frames}).SpeedIndex(); err == nil {
			t.Errorf("frames that show nothing gave %v", got)
		}
	}
}
