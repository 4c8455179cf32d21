package interact_test

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/browser/emulate"
	"slowlane/browser/interact"
	"slowlane/emulation"
	"slowlane/farm"
)

func TestFormInOneCall(t *testing.T) {
	f := start(t, "form.html")
	reply := f.do(
		step("fill", `textbox "Name"`, "Zoë"), step("type", "[name=name]", " Ü!"),
		step("select", "[name=size]", "Medium"), step("select", "[name=extras]", "Bag|Bow"),
		step("check", `checkbox "Gift"`, ""), step("check", `checkbox "Gift"`, ""),
		step("check", "[name=fast]", ""), step("uncheck", "[name=gift]", ""),
		step("fill", "[name=day]", "2026-02-28"), step("type", "textarea", "a\r\nb"),
		step("fill", "#editor", "final"), step("press", "", "Control+a Backspace o k"),
	)
	f.contains(reply, `checkbox "Fast" [ref=e11] [checked]`, "]: Zoë Ü!", "]: ok")
	f.lacks(reply, "Send")
	f.fail("wrong_element", "type date", step("fill", "[name=day]", "tomorrow"))
	f.fail("wrong_element", "takes no text", step("fill", "h1", "x"))
	f.fail("wrong_element", "not a checkbox", step("check", "h1", ""))
	f.fail("no_option", `"Small", "Medium"`, briefly(step("select", "[name=size]", "Huge")))
	reply = f.do(step("press", "[name=name]", "Enter"))
	f.contains(reply, "/other.html?name=Zo%C3%AB+%C3%9C%21&pw=&size=m&extras=Bag&extras=Bow&fast=on&day=2026-02-28&note=a%0D%0Ab", `heading "Other page"`)
}

func TestInputEventsAreReal(t *testing.T) {
	f := start(t, "form.html")
	f.do(step("dblclick", "h1", ""), step("click", "h1", "right"), step("click", "h1", "Shift"),
		step("type", "textarea", "aB"), step("fill", "textarea", ""), step("press", "", "Shift+Tab"))
	f.expect("seen", `["click","click","dblclick","contextmenu","click shift","keydown a","input","keydown B shift","input",`+
		`"keydown Delete","input","keydown Shift shift","keydown Tab shift"]`)
}

func TestClickOnAZoomedOutPhone(t *testing.T) {
	f := start(t, "")
	chrometest.Must(t, chrometest.Tab(t, f.browser).Call(t.Context(), "Emulation.setDeviceMetricsOverride",
		map[string]any{"width": 412, "height": 823, "deviceScaleFactor": 1.75, "mobile": true}, nil))
	f.do(f.goTo("frames.html"), click(".chip"), click(".far"), step("eval", "", "new Promise(function poll(done) { clicks.length < 2 ? setTimeout(poll, 10, done) : done() })"))
	f.expect("[visualViewport.scale < 1, clicks]", `[true,["chip","far"]]`)
}

func TestStepsWaitForTheElementAndThePage(t *testing.T) {
	f := start(t, "dynamic.html")
	f.contains(f.do(click("#load")), `text "Fetched"`)
	f.do(click("#later"), click("#late"), step("wait", "#late", "hidden"))
	f.expect("document.getElementById('late')", "null")
	f.contains(f.do(step("hover", "#menu", ""), click("#menu a")), "#picked")
	f.do(step("scroll", "#pane", "120"), step("wait", "", "10"), step("wait", "button", ""))
	f.expect("pane.scrollTop", "120")

	f.do(step("eval", "", "void setTimeout(() => { result.textContent = 'All  done' }, 400)"), step("wait", "", "all done"), step("wait", "#result", "!Fetched"))
	f.expect("result.textContent", `"All  done"`)
	f.fail("timeout", `does not show "never"`, briefly(step("wait", "", "never")))
	f.fail("timeout", "is still visible", briefly(step("wait", "#add", "hidden")))

	f.lacks(f.do(step("eval", "", "void new Worker('/worker.js')")), "still loading")
	f.contains(f.do(click("#poll")), "still loading")
	f.lacks(f.do(click("#add")), "still loading")
	f.contains(f.do(step("eval", "", "void setInterval(() => count.textContent = ++n, 1)")), `text "`)
}

func TestWaitsGrowWithTheConditions(t *testing.T) {
	var emulator *emulate.Emulator
	f := startWith(t, interact.Options{Conditions: func(tab *chrome.Target) emulation.Profile { return emulator.Profile(tab.TabID) }}, "")
	emulator = emulate.New(f.browser, slog.Default())
	defer emulator.Close()
	f.do(f.goTo("dynamic.html"))
	_, err := emulator.Apply(t.Context(), emulation.Change{Conditions: emulation.Conditions{Network: "Slow 3G"}})
	chrometest.Must(t, err)
	// Two requests in a row take 4 s, twice what an unthrottled step waits.
	f.equal(f.do(click("#load")).String(), "changed:\n- text \"Fetched\"")
}

func TestTargetsThatCannotBeActedOn(t *testing.T) {
	f := start(t, "dynamic.html")
	f.fail("no_match", "#absent matches nothing", briefly(click("#absent")))
	f.fail("no_match", "matches nothing", briefly(click(`button "Absent"`)))
	f.fail("invalid_selector", "neither a ref nor", click("a[["))
	f.fail("not_visible", "#menu a is not visible", briefly(click("#menu a")))
	reply := f.fail("ambiguous_target", `matches 9 elements: button#add "Add" [ref=e1]`, click("button"))
	f.lacks(reply, "Count 1")
	f.do(step("eval", "", "add.disabled = true"))
	f.fail("disabled", "is disabled", briefly(click("#add")))
	f.fail("covered", `is covered by div#banner "We use cookies"`, click("#cover"), briefly(click("#swap")))
	f.expect("[n, old.id]", `[0,"old"]`)
}

func TestBadStepsChangeNothing(t *testing.T) {
	f := start(t, "dynamic.html")
	for words, bad := range map[string]farm.Step{
		`"Entr" is not a key`:    step("press", "", "Entr"),
		"neither a mouse button": step("click", "#add", "twice"),
		"neither a direction":    step("scroll", "", "sideways"),
		"cannot wait":            step("wait", "", "1e9"),
		"not a tab's number":     step("tab_close", "", "last"),
		"not an http(s) URL":     step("navigate", "", "chrome://version"),
	} {
		_, err := f.Driver.Run(t.Context(), farm.StepsRequest{Steps: []farm.Step{click("#add"), bad}})
		f.contains(err, "step 2", words)
	}
	if _, err := f.Driver.Run(t.Context(), farm.StepsRequest{Steps: []farm.Step{click("#add")}, TabID: 7}); !farm.HasCode(err, "tab_not_found") {
		t.Errorf("got %v", err)
	}
	f.expect("n", "0")
}

func TestEval(t *testing.T) {
	f := start(t, "dynamic.html")
	for expression, want := range map[string]string{
		"n + 1;":                             "1",
		"({a: [1, undefined]})":              `{"a":[1,null]}`,
		"() => document.title":               `"Dynamic"`,
		"await fetch('/slow').then(r=>r.ok)": "true",
		"const a = 2; a * 3":                 "6",
		"function f() { return 4 }; f()":     "4",
		"const a = await 2; return a":        "2",
		"[1n, NaN, new Set([1]), -0]":        `["1","NaN",[1],0]`,
		"const o = {}; o.o = o; [o, o]":      `[{"o":"[circular]"},{"o":"[circular]"}]`,
		"undefined":                          "null",
	} {
		f.expect(expression, want)
	}
	f.equal(f.do(step("eval", "#add", "el.id"), step("eval", "#old", "(b) => b.id")).String(), "step 1: \"add\"\nstep 2: \"old\"")
	f.fail("script_error", "ReferenceError: missing is not defined", step("eval", "", "missing()"))
	f.fail("script_error", "SyntaxError", step("eval", "", "a b"))
	f.fail("script_error", "plain", step("eval", "", "throw 'plain'"))
	f.fail("no_match", "#absent", briefly(step("eval", "#absent", "1")))
	f.contains(f.do(step("eval", "", "new Promise(() => { location = '/other.html' })")), "Other page")
}

func TestScriptsThatNeverReturn(t *testing.T) {
	f := start(t, "dynamic.html")
	f.fail("timeout", "has been stopped", briefly(step("eval", "", "for (;;);")))
	f.fail("timeout", "no answer", briefly(step("eval", "", "new Promise(() => {})")))
	f.fail("timeout", "has been stopped", briefly(click("#spin")))
	f.contains(f.do(click("#add")), "Count 1")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := f.Driver.Run(ctx, farm.StepsRequest{Steps: []farm.Step{click("#add")}}); err == nil {
		t.Error("a cancelled call succeeded")
	}
	f.expect("n", "1")
}

func TestPageCannotSeeOrStopTheDriver(t *testing.T) {
	f := start(t, "strict.html")
	f.contains(f.do(click(`button "Go"`)), "Went")
	f.expect("[calls, Object.getOwnPropertyNames(window).length - globals]", "[[],0]")
	f.expect("const a = 1; a", "1")
}

func TestCrashedTab(t *testing.T) {
	f := start(t, "dynamic.html")
	add := f.ref(`button "Add"`)
	_ = chrometest.Tab(t, f.browser).Call(chrometest.Context(t), "Page.crash", nil, nil)
	f.fail("tab_crashed", "crashed", click(add))
	if _, err := f.Snapshot(t.Context(), 0, "", ""); !farm.HasCode(err, "tab_crashed") || f.Blocked(0) == nil {
		t.Errorf("got %v", err)
	}
	f.contains(f.do(step("reload", "", ""), click("#add")), "Count 1")
	f.fail("stale_ref", add, click(add))
}

func TestNavigation(t *testing.T) {
	f := start(t, "form.html")
	f.fail("no_history", "forward", step("forward", "", ""))
	f.contains(f.do(click(`link "terms"`)), `tab 1 "Other"`)
	f.contains(f.do(step("back", "", "")), `tab 1 "Order"`, `button "Send"`)
	f.contains(f.do(step("forward", "", "")), `tab 1 "Other"`)
	f.contains(f.do(f.goTo("absent")), "step 1: HTTP 404")

	closed, err := net.Listen("tcp", "127.0.0.1:0")
	chrometest.Must(t, err)
	chrometest.Must(t, closed.Close())
	f.fail("navigation_failed", "ERR_CONNECTION_REFUSED", step("navigate", "", "http://"+closed.Addr().String()))
	f.fail("navigation_failed", "ERR_CONNECTION_REFUSED", step("reload", "", ""))

	f.do(f.goTo("dynamic.html"))
	f.fail("timeout", "has not begun to answer", briefly(f.goTo("never")))
	f.contains(f.do(click(`link "Download"`), f.goTo("download"), click("#add")), "Count 1")
	f.contains(f.do(step("navigate", "", "about:blank")), "about:blank")
}

func TestTabs(t *testing.T) {
	f := start(t, "dynamic.html")
	f.equal(f.do(click(`link "Popup"`)).String(), "new tab 2: "+f.site.URL+"/other.html")
	f.contains(f.run(farm.StepsRequest{TabID: 2, Steps: []farm.Step{click("button")}}), `tab 2 "Other"`, "Pressed")
	f.contains(f.do(step("eval", "", "window.close()")), `tab 1 "Dynamic"`)
	reply := f.do(step("tab_new", "", f.site.URL+"/form.html"), step("tab_close", "", "1"))
	f.contains(reply, "step 1: tab 3", `tab 3 "Order"`)
	f.lacks(reply, "new tab")
	f.contains(f.do(step("tab_close", "", "")), "no tab is open")
	f.contains(f.do(f.goTo("other.html")), `tab 4 "Other"`)
}

func TestDriversDoNotGetEachOthersPages(t *testing.T) {
	f := start(t, "dynamic.html")
	g := f.private()
	g.contains(g.do(g.goTo("other.html"), step("eval", "", "localStorage.a = 1")), `tab 1 "Other"`)
	f.equal(f.do(click("#add")).String(), "changed:\n- text \"Count 1\"")
	f.expect("localStorage.length", "0")
	g.contains(g.do(step("tab_new", "", g.site.URL+"/dialogs.html"), click("#sure")), "is open")
	f.contains(f.do(click("#add")), "Count 2")
	if n := len(f.browser.Tabs()); n != 1 || f.CurrentTab() != 1 || g.CurrentTab() != 2 {
		t.Errorf("users see %d tabs", n)
	}
}

func TestDrag(t *testing.T) {
	f := start(t, "drag.html")
	zone := f.refIn(f.snapshot("", "drop zone"), `dropzone "Drop zone"`)
	f.contains(f.do(step("drag", f.ref(`clickable "Card"`), zone)), "Got card")
	f.contains(f.do(step("drag", "#knob", "#end")), "Released true")
	f.fail("no_match", "#absent", briefly(step("drag", "#knob", "#absent")))
}

func TestUploadNeedsNoSharedDisk(t *testing.T) {
	f := start(t, "drag.html")
	files := []farm.UploadFile{{Name: "a b.txt", Text: "one"}, {Name: "a b.txt", Base64: []byte("two")}}
	reply := f.do(farm.Step{Action: "upload", Target: "#many", Files: files}, farm.Step{Action: "upload", Target: `button "Attach"`, Files: files[1:]})
	f.lacks(reply, "/tmp", "upload")
	f.expect("Promise.all([...many.files, ...one.files].map(async (f) => [f.name, f.type, await f.text()].join()))",
		`["a b.txt,text/plain,one","a b.txt,text/plain,two","a b.txt,text/plain,two"]`)
	f.fail("wrong_element", "takes one file", farm.Step{Action: "upload", Target: "#one", Files: files})
	f.fail("wrong_element", "opened none", briefly(farm.Step{Action: "upload", Target: "#end", Files: files}))
}

// flood stands for an observer of a page that logs without end.
type flood struct{}

func (flood) Mark() uint64 { return 7 }

func (flood) Since(mark uint64) ([]string, []farm.StepDownload) {
	line := strings.Repeat("x", 5000)
	return slices.Repeat([]string{"a" + line, "b" + line}, 500), []farm.StepDownload{{Name: "a.csv", State: "completed", Bytes: int64(mark), ArtifactID: "art_1"}}
}

func TestConsoleFloodLeavesTheReplySmall(t *testing.T) {
	f := startWith(t, interact.Options{Events: flood{}}, "dynamic.html")
	reply := f.do(step("eval", "", "for (let i = 0; i < 20000; i++) console.error(i)"), click("#add")).String()
	f.contains(reply, "Count 1", "page error: axx", "995 more errors", `download "a.csv" completed, 7 bytes art_1`)
	if len(reply) > 2000 {
		t.Errorf("the reply has %d characters", len(reply))
	}
}
