package interact_test

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"testing"
	"time"

	"slowlane/browser/chrome/chrometest"
	"slowlane/farm"
)

func TestAwkwardLayouts(t *testing.T) {
	f := start(t, "awkward.html")
	f.do(click("#under"), click("#under"), click(`link "that wrap around"`), click(`button "Dot"`))
	f.expect("clicks", `["under","under","wrapped","dot"]`)
	f.contains(f.do(step("check", `switch "Dark"`, "")), "[checked]")
	f.fail("unchanged", "kept its state", briefly(step("uncheck", `switch "Dark"`, "")))
	f.fail("not_stable", "keeps moving", briefly(click("#restless")))

	f.contains(f.do(click("#open")), `dialog "Settings"`, `button "Done"`)
	f.lacks(f.snapshot("", ""), "Under", "clickable")
	f.fail("covered", "dialog#modal", briefly(click("#under")))
}

func TestRedirectsAndDocumentsThatAreNotHTML(t *testing.T) {
	f := start(t, "redirect.html")
	f.contains(f.snapshot("", ""), "Other page")
	f.contains(f.do(f.goTo("slow")), `text "Fetched"`)
	f.contains(f.do(f.goTo("picture.svg")), "Drawn")
	f.contains(f.do(f.goTo("other.html"), step("eval", "", "document.write('<button onclick=this.remove()>Written</button>'); document.close()")), `button "Written"`)
	f.contains(f.do(click("button")), "removed")
}

func TestBrokenFrameLeavesThePageUsable(t *testing.T) {
	f := start(t, "frames.html")
	tile := f.ref(`clickable "Tile far"`)
	_ = f.browser.Targets()[1].Call(chrometest.Context(t), "Page.crash", nil, nil)
	f.fail("stale_ref", tile, click(".chip"), click(tile))
	f.contains(f.snapshot("", ""), "Tile near", `iframe "Far"`)
}

func TestAStepOnAFrozenChromeIsAnswered(t *testing.T) {
	f, ctx := start(t, "other.html"), chrometest.Context(t)
	if err := syscall.Kill(-f.browser.PID(), syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Kill(-f.browser.PID(), syscall.SIGCONT) }()
	reply, err := f.Driver.Run(ctx, farm.StepsRequest{Steps: []farm.Step{briefly(step("eval", "", "1"))}, Snapshot: "none"})
	if err != nil || reply.Code != "timeout" || ctx.Err() != nil {
		t.Errorf("got %+v, %v; the caller's patience: %v", reply, err, ctx.Err())
	}
}

func TestConcurrentCallsTakeTurns(t *testing.T) {
	f := start(t, "dynamic.html")
	var calls sync.WaitGroup
	for range 4 {
		calls.Go(func() {
			steps := []farm.Step{step("eval", "", "window.before = n"), click("#add"), step("eval", "", "n - before")}
			reply, err := f.Driver.Run(t.Context(), farm.StepsRequest{Steps: steps, Snapshot: "none"})
			f.contains(reply, "step 3: 1")
			if _, seen := f.Snapshot(t.Context(), 0, "", ""); err != nil || seen != nil {
				t.Error(err, seen)
			}
		})
	}
	calls.Wait()
	f.expect("n", "4")
}

func TestAnAbandonedStepLeavesThePageUsable(t *testing.T) {
	f := start(t, "other.html")
	f.do(step("eval", "", `document.body.innerHTML = "<button>Spin</button>"; document.body.firstChild.onclick = () => { for (;;); }; 0`))
	for _, s := range []farm.Step{step("eval", "", "for (;;);"), briefly(click("button"))} {
		ctx, abandon := context.WithTimeout(t.Context(), 2*time.Second)
		_, err := f.Driver.Run(ctx, farm.StepsRequest{Steps: []farm.Step{s}})
		abandon()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the %s gave %v", s.Action, err)
		}
		f.do(briefly(step("eval", "", "1")))
	}
}

func TestAStepKeepsItsLimitOnAPageThatCannotBeStopped(t *testing.T) {
	f, began := start(t, "other.html"), time.Now()
	// Like a long layout, this is no script that Chrome could stop.
	block := step("eval", "", `void setTimeout(() => { const x = new XMLHttpRequest(); x.open("GET", "/never", false); x.send() })`)
	reply := f.fail("timeout", "no answer", briefly(block))
	if took := time.Since(began); took > 28*time.Second {
		t.Errorf("after %v: %s", took, reply)
	}
}
