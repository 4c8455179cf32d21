package audit_test

import (
	"bytes"
	"image/png"
	"slices"
	"testing"

	"slowlane/browser/audit"
	"slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
)

func TestALookSeesBelowTheFoldAndLoadsNothing(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	impose(t, b, emulation.Conditions{Device: "mobile"})
	// A phone's screen is 823 pixels high, so the red canvas fills the tenth.
	page := s.add("page.html", `<meta name=viewport content="width=device-width"><body style=margin:0><p style="margin:0;height:7407px">Coffee</p>
		<canvas id=box width=412 height=823 style=display:block></canvas><img loading=lazy src=late.png width=9 height=9>
		<x-photo><template shadowrootmode=open><img loading=lazy src=late.png?2 width=9 height=9></template></x-photo><p style=height:9000px>
		<script>const pen = box.getContext("2d"); pen.fillStyle = "red"; pen.fillRect(0, 0, 412, 823)
		const more = () => fetch("late.png"); new IntersectionObserver(([e]) => e.isIntersecting && more()).observe(box)
		requestAnimationFrame(() => setTimeout(() => (onresize = more), 300)) // The first layout is a resize too.
		</script>`)
	look := measure(t, b, audit.Options{URL: page, Lean: true, Look: true}).Look
	picture, err := png.Decode(bytes.NewReader(look.Thumbnail))
	chrometest.Must(t, err)
	for y, isRed := range map[int]bool{9*128 - 3: false, 9*128 + 3: true, 10*128 - 3: true, 11 * 128: false} {
		if r, g, _, _ := picture.At(60, y).RGBA(); r < 0xe000 || (g < 0x2000) != isRed {
			t.Errorf("row %d is %v", y, picture.At(60, y))
		}
	}
	if size := picture.Bounds().Size(); size.X != 64 || size.Y < 12*128-1 || size.Y > 12*128 || len(s.requests("/late.png")) > 0 {
		t.Errorf("the picture is %v, and the page made %d more requests", size, len(s.requests("/late.png")))
	}
}

func TestALookSeesWhatScrollingBringsUp(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	further := func(name, onSight string) []uint32 {
		page := s.add(name, `<h1>Coats</h1><p style=height:3000px></p><div style="height:200px;overflow:auto"><p style=height:900px></p>
			<img id=photo width=50 height=50></div><script>new IntersectionObserver(([e]) => { if (e.isIntersecting) `+onSight+` }).observe(photo)</script>`)
		return measure(t, b, audit.Options{URL: page, Lean: true, Look: true}).Look.Further
	}
	sound, broken := further("sound.html", "photo.src = 'late.png'"), further("broken.html", ";")
	if slices.Equal(sound, broken) || slices.Equal(further("text.html", "photo.after('Sold out')"), broken) || !slices.Equal(further("other.html", "photo.src = 'late.webp'"), sound) {
		t.Errorf("a page that loads its picture gives %v, and one that does not %v", sound, broken)
	}
}
