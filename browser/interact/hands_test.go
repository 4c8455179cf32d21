package interact_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/emulation"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/browser/interact"
	conditions "slowlane/emulation"
	"slowlane/farm"
)

// onBoth runs a test with a mouse, and on a phone with a finger.
func onBoth(t *testing.T, page string, test func(f *fixture, pointer string)) {
	t.Parallel()
	t.Run("mouse", func(t *testing.T) { test(start(t, page), "mouse") })
	t.Run("touch", func(t *testing.T) { test(startPhone(t, page), "touch") })
}

func startPhone(t *testing.T, page string) *fixture {
	phone := conditions.None()
	phone.Viewport = &conditions.Viewport{Touch: new(true)}
	f := startWith(t, interact.Options{Conditions: func(*chrome.Target) conditions.Profile { return phone }}, "")
	ctx, tab := chrometest.Context(t), f.browser.Tabs()[0]
	chrometest.Must(t, chrome.Do(ctx, tab, emulation.SetDeviceMetricsOverride, emulation.SetDeviceMetricsOverrideParams{Width: 412, Height: 823, DeviceScaleFactor: 1.75, Mobile: true}))
	chrometest.Must(t, chrome.Do(ctx, tab, emulation.SetTouchEmulationEnabled, emulation.SetTouchEmulationEnabledParams{Enabled: true, MaxTouchPoints: 5}))
	f.do(f.goTo(page))
	return f
}

func written(f *fixture, format string, args ...any) (s farm.Step) {
	f.Helper()
	chrometest.Must(f, farm.Decode(fmt.Appendf(nil, format, args...), &s))
	return s
}

func TestAPhoneIsTouched(t *testing.T) {
	f := startPhone(t, "hands.html")
	f.do(click("#plain"))
	f.expect("log.splice(0)", `["pointerdown touch","touchend","click touch"]`)
	f.do(written(f, `{"action": "click", "target": "#plain", "pointer": "mouse"}`), step("click", "#plain", "Shift"))
	f.expect("log.splice(0)", `["pointerdown mouse","click mouse","pointerdown mouse","click mouse"]`)
	f.do(step("dblclick", "#plain", ""), step("check", "#box", ""))
	f.expect("[log.includes('dblclick'), box.checked]", "[true,true]")

	f.expect("log.length = 0", "0")
	f.do(step("long_press", "#plain", ""))
	f.expect("log.splice(0)", `["pointerdown touch","contextmenu touch","touchend"]`)

	f.do(step("pinch", "#pad", "2"))
	f.expect("[fingers, visualViewport.scale]", "[2,1]")
	f.do(step("pinch", "#prose", "2"))
	f.expect("visualViewport.scale > 1.8 || visualViewport.scale", "true")
	f.do(written(f, `{"action": "click", "target": "#pad", "at": {"x": 295, "y": 20}}`))
	f.expect("Math.abs(points.at(-1)[0] - 295) < 2", "true")
	f.do(click("#plain"), step("pinch", "#tall", "0.25"), step("scroll", "", "top"), step("swipe", "", "up"))
	f.expect("[log.at(-1), visualViewport.scale, scrollY > 300]", `["click touch",1,true]`)

	f.do(f.goTo("shifty.html"), step("pinch", "", "2"), f.goTo("hands.html"), click("#plain"))
	f.expect("log", `["pointerdown touch","touchend","click touch"]`)
}

func TestTouchNeedsATouchScreen(t *testing.T) {
	f := start(t, "hands.html")
	f.fail(farm.CodeNoTouch, "no touch screen", step("pinch", "#pad", "2"))
	f.fail(farm.CodeNoTouch, "no touch screen", written(f, `{"action": "click", "target": "#plain", "pointer": "touch"}`))
	f.contains(f.do(step("swipe", "", "up")), "does not scroll")
	f.expect("log", "[]")
}

func TestPositionsAndGestures(t *testing.T) {
	onBoth(t, "hands.html", func(f *fixture, pointer string) {
		f.do(written(f, `{"action": "click", "target": "#pad", "at": {"x": 30, "y": 40}}`), written(f, `{"action": "click", "at": {"x": 200, "y": 10}}`))
		f.expect("points.splice(0)", "[[30,40],[30,40],[200,10],[200,10]]")
		f.do(written(f, `{"action": "drag", "target": "#pad", "path": [{"x": 20, "y": 20}, {"x": 20, "y": 120}, {"x": 250, "y": 120}]}`))
		f.expect("[points[0], points.at(-1), points.some(([x, y]) => x === 20 && y === 120), points.splice(0).every(([x, y]) => x === 20 || y === 120)]", "[[20,20],[250,120],true,true]")
		f.do(written(f, `{"action": "drag", "target": "#range", "at": {"x": 8, "y": 8}, "to": {"x": 100, "y": 8}}`))
		f.expect("range.value", `"50"`)

		f.do(step("swipe", "#card", "left"))
		f.expect("[gesture.x < -200, gesture.y, gesture.by]", `[true,0,"`+pointer+`"]`)
		f.do(step("long_press", "#card", ""))
		f.expect("[gesture.x, gesture.ms > 700, gesture.by]", `[0,true,"`+pointer+`"]`)

		f.do(written(f, `{"action": "click", "target": "#tall", "at": {"x": 5, "y": 1900}}`))
		f.expect("points.splice(0)[0]", "[5,1900]")
		f.fail(farm.CodeOutOfBounds, "is 300 by 150 CSS pixels", written(f, `{"action": "click", "target": "#pad", "at": {"x": 350, "y": 5}}`))
		f.fail(farm.CodeOutOfBounds, "outside the viewport", written(f, `{"action": "hover", "at": {"x": 5, "y": 5000}}`))
		f.fail(farm.CodeOutOfBounds, "outside the viewport", written(f, `{"action": "drag", "target": "#pad", "to": {"x": -50, "y": 5}}`))
		f.expect("points", "[]")
	})
}

func TestAPressNeverLandsOnAnotherElement(t *testing.T) {
	onBoth(t, "shifty.html", func(f *fixture, _ string) {
		f.expect("shiftOn('pointerdown', 1)", "null")
		f.do(click("#keep"))
		f.expect("log.splice(0)", `["keep"]`)

		f.expect("shiftOn('pointerdown', Infinity)", "null")
		f.fail(farm.CodeMissed, `button#remove "Remove" was there`, briefly(click("#keep")))
		f.expect("gap.style.height = 0", "0")
		f.fail(farm.CodeMissed, `button#remove "Remove" was there`, briefly(written(f, `{"action": "drag", "target": "#keep", "to": {"x": 50, "y": 10}}`)))
		f.expect("log", "[]")

		f.do(step("reload", "", ""))
		f.expect("keep.onpointerdown = () => { gap.style.height = '60px' }, 0", "0")
		f.fail(farm.CodeMissed, "moved away while it was pressed", click("#keep"))
		// What a press opens may cover its element.
		f.expect("gap.style.height = 0", "0")
		f.contains(f.do(click("#dismiss")), "was removed by its own press")
		f.do(click("#menu"))
		f.expect("log", `["menu"]`)
	})
}

func TestSelectingText(t *testing.T) {
	f := start(t, "hands.html")
	f.do(step("select_text", "#prose", "quick brown"))
	f.expect("String(getSelection())", `"quick brown"`)
	f.do(step("select_text", "#prose", "fox…over"))
	f.expect("String(getSelection())", `"fox jumps over"`)
	f.do(step("select_text", "#field", "two"), step("type", "", "2"))
	f.expect("field.value", `"one 2 three"`)
	f.fail(farm.CodeAmbiguousTarget, "more than once", step("select_text", "#prose", "he "))
	f.fail(farm.CodeNoMatch, "does not hold", briefly(step("select_text", "#prose", "cat")))
}

func TestItemsAndDropZonesHaveRefs(t *testing.T) {
	f := start(t, "hands.html")
	f.do(click(f.ref(`listitem "Pears"`)))
	f.do(click("#line"))
	f.expect("log", `["Pears","line"]`)
	f.contains(f.snapshot("", "plums"), "listitem [ref=")
	for _, line := range []string{`clickable "Second"`, `row "Tea | 3"`, `dropzone "Bin"`, `clickable "Card"`} {
		f.ref(line)
	}
	f.lacks(f.snapshot("", ""), "Apples Pears")

	labels, err := f.Labels(chrometest.Context(t), 0)
	chrometest.Must(t, err)
	f.contains(labels, f.ref("canvas")+" canvas 0 0 300 150", `button "Plain" 0 15`)
	f.do(step("eval", "", "document.body.insertAdjacentHTML('beforeend', '<div style=\"position: fixed; inset: 0\"><button>Top</button></div>')"))
	if labels, err = f.Labels(chrometest.Context(t), 0); err != nil || len(labels) != 1 {
		t.Errorf("under a cover the labels are %v, %v", labels, err)
	}
}
