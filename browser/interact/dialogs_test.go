package interact_test

import (
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"

	"slowlane/browser/chrome/chrometest"
	"slowlane/farm"
)

func dialog(answer string) farm.Step { return step("dialog", "", answer) }

func TestDialogsNeverHangACall(t *testing.T) {
	f := start(t, "dialogs.html")
	f.contains(f.do(click("#tell")), `alert dialog "Saved" accepted`, "after alert")

	// The answer to an alert is not kept for the next question.
	f.contains(f.do(dialog("accept"), click("#sure")), `confirm dialog "Sure?" is open`)
	f.fail("dialog_open", `"Sure?"`, click("#tell"))
	f.fail("invalid_request", "takes no text", dialog("acept"))
	if _, err := f.Snapshot(t.Context(), 0, "", ""); !farm.HasCode(err, "dialog_open") {
		t.Errorf("got %v", err)
	}
	f.contains(f.do(dialog("dismiss")), `"Sure?" dismissed`, "confirmed false")

	f.contains(f.do(click("#sure"), dialog("accept")), "confirmed true")
	f.contains(f.do(dialog("Ann"), click("#ask")), "name Ann")
	f.contains(f.do(step("press", "#ask", "Enter"), dialog("accept")), "name nobody")
	f.contains(f.do(step("select", "#plan", "Paid"), dialog("accept")), `"Switch?" accepted`)
	f.fail("dialog_open", `"Edit?"`, step("fill", "#wary", "x"))
	f.do(dialog("dismiss"))
	f.fail("no_dialog", "no dialog is open", briefly(dialog("accept")))
	f.contains(f.do(step("eval", "", "confirm('From a script')")), "is open")
	f.contains(f.do(dialog("dismiss")), `"From a script" dismissed`)
	f.contains(f.do(click("#guard"), f.goTo("other.html")), "beforeunload dialog", "Other page")
}

func TestAReplyHasTheTitleAlsoWithoutASnapshot(t *testing.T) {
	f := start(t, "dialogs.html")
	for _, script := range []string{"document.title = 'One'", "document.title = 'Two'; confirm('Sure?')"} {
		reply := f.run(farm.StepsRequest{Steps: []farm.Step{step("eval", "", script)}, Snapshot: "none"})
		if !strings.Contains(script, "'"+reply.Title+"'") {
			t.Errorf("after %s the title is %q", script, reply.Title)
		}
	}
}

func TestDialogDuringLoad(t *testing.T) {
	f := start(t, "")
	f.contains(f.do(f.goTo("dialogs.html?load")), `"Welcome" accepted`, `"Stay?" is open`)
	f.contains(f.do(dialog("accept")), "loaded true", "End of page")
	f.contains(f.do(step("reload", "", "")), `"Stay?" is open`)
	f.contains(f.do(f.goTo("other.html")), `"Stay?" dismissed`, "Other page")
}

func TestDialogsInFramesPopupsAndFloods(t *testing.T) {
	f := start(t, "frames.html")
	f.contains(f.do(step("eval", "#far", "void 0"), step("eval", ".near", "confirm('Framed')"), dialog("accept")), `"Framed" accepted`)
	f.contains(f.do(step("eval", "", "window.open().confirm('Popup')")), `"Popup" is open`)
	f.fail("dialog_open", "in tab 2", click(".chip"))
	f.do(dialog("dismiss"), click(".chip"))
	f.contains(f.do(step("eval", "", "for (let i = 0; i < 30; i++) alert(i)")), "25 more dialogs")
	f.fail("timeout", "no answer", briefly(step("eval", "", "for (;;) alert(1)")))
	f.do(click(".chip"))
}

func TestRawClientKeepsItsDialogs(t *testing.T) {
	f := start(t, "dialogs.html")
	f.browser.RawClients.Add(1)
	tab, ctx := chrometest.Tab(t, f.browser), chrometest.Context(t)
	opened := cdp.Events(ctx, tab, cdp.Event[struct{}]{Method: "Page.javascriptDialogOpening"})
	tab.Send("Runtime.evaluate", map[string]any{"expression": "alert('Theirs')"})
	for _, err := range opened {
		chrometest.Must(t, err)
		break
	}
	// This fails if the driver has answered first.
	chrometest.Must(t, tab.Call(ctx, "Page.handleJavaScriptDialog", map[string]any{"accept": true}, nil))
	chrometest.Eval[int](t, tab, "1")
	f.contains(f.do(click("#tell")), `"Saved" accepted`)
}
