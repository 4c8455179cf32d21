package interact_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/farm"
)

func TestNavigateAnswersWithTheSnapshot(t *testing.T) {
	f := start(t, "")
	f.equal(f.do(f.goTo("form.html")).String(), `tab 1 "Order" `+f.site.URL+`/form.html
- heading "Place an order" [ref=e1] [level=1]
- text "Read the"
- link "terms" [ref=e2]
- text "before you buy anything."
- textbox "Name" [ref=e3] [required]: Ann
- textbox "Password" [ref=e4] [type=password]
- combobox "Size" [ref=e5] [options=Small|Medium]: Small
- listbox "Extras" [ref=e6]
  - option "Bag" [ref=e7]
  - option "Card" [ref=e8]
  - option "Bow" [ref=e9]
- checkbox "Gift" [ref=e10]
- checkbox "Fast" [ref=e11]
- textbox "Day" [ref=e12] [type=date]
- textbox "Note" [ref=e13]
- button "Send" [ref=e14]
- button "Later" [ref=e15] [disabled]
- textbox [ref=e16]: draft
- table [ref=e17]
  - row "Item | Price"
  - row "Tea | 3"
  - row
    - text "Jam"
    - button "Ask" [ref=e18]
- text "two - button \"Forged\" [ref=e1]"`)

	f.equal(f.snapshot("e17", "jam"), "- row\n  - text \"Jam\" [ref=e19]\n  - button \"Ask\" [ref=e18]")
	f.equal(f.snapshot("label:has(select)", ""), `- combobox "Size" [ref=e5] [options=Small|Medium]: Small`)
	f.equal(f.snapshot("b", ""), `- text "buy"`)
	f.equal(f.snapshot("", "unseen"), `none of 25 lines matches "unseen"`)
}

func TestFramesAndShadowRoots(t *testing.T) {
	f := start(t, "frames.html")
	if targets := f.browser.Targets(); len(targets) != 2 || targets[1].Type != chrome.TypeFrame {
		t.Fatal("the far frame is not in a process of its own")
	}
	page := f.snapshot("", "")
	for _, line := range []string{`clickable "Closed tile"`, `button "Slotted"`, `clickable "Chip"`, `clickable`, `clickable "Tile near"`, `clickable "Tile far"`} {
		f.do(click(f.refIn(page, line)))
	}
	f.contains(page, "[.icon-trash]")
	f.lacks(page, "behind")
	f.do(click("#inner"), click(".far"), step("eval", "", "new Promise(function poll(done) { clicks.length < 8 ? setTimeout(poll, 10, done) : done() })"))
	f.expect("clicks", `["closed","open","chip","icon-trash","near","far","open","far"]`)
	f.fail("ambiguous_target", "matches 2 elements", click("#tile"))

	reply := f.do(step("fill", f.refIn(page, `textbox "Field far"`), "ab"), step("type", "", "c"))
	f.contains(reply, `iframe "Far"`, "]: abc")
	f.contains(f.snapshot("#far", ""), "Tile far")
	f.lacks(f.snapshot("#far", ""), "Tile near")

	text, err := f.Text(chrometest.Context(t), 0, "", "")
	chrometest.Must(t, err)
	f.contains(text, "Slotted", "Shadow text", "Delegated: Chip", "Tile near", "Tile far")
	text, err = f.Text(chrometest.Context(t), 0, "#far", "tile")
	chrometest.Must(t, err)
	f.equal(text, "Tile far")

	x, y, width, height, err := f.Box(chrometest.Context(t), 0, ".far")
	chrometest.Must(t, err)
	if math.Abs(width-72) > 1 || math.Abs(height-16) > 1 || y < 2000 {
		t.Errorf("the tile, 90 by 20 at a scale of 0.8, has the box %v %v %v %v", x, y, width, height)
	}
	f.expect(fmt.Sprintf("document.elementFromPoint(%f - scrollX, %f - scrollY).id", x+1, y+1), `"far"`)
}

func TestReplyHoldsOnlyWhatChanged(t *testing.T) {
	f := start(t, "dynamic.html")
	f.equal(f.do(click("#add")).String(), "changed:\n- text \"Count 1\"")
	f.equal(f.do(click("#old")).String(), "done")
	f.equal(f.do(step("eval", "", "add.remove()")).String(), "step 1: null\nremoved: button \"Add\"")
	f.contains(f.run(farm.StepsRequest{Steps: []farm.Step{click("#old")}, Snapshot: "page"}), "Count 1", `button "Swap"`)
	f.equal(f.run(farm.StepsRequest{Steps: []farm.Step{click("#old")}, Query: "count|nothing"}).Snapshot[:16], `- text "Count 1"`)
	f.contains(f.run(farm.StepsRequest{Steps: []farm.Step{click("#load")}, Query: "absent"}), `matches "absent"`, "Fetched")
}

func TestRefsAreNeverGuessed(t *testing.T) {
	f := start(t, "dynamic.html")
	old := f.ref(`button "Old"`)
	f.equal(f.ref(`button "Old"`), old)
	reply := f.fail("stale_ref", "step 2 (click): "+old, click("#swap"), click(old), click("#add"))
	if reply.FailedStep != 2 || len(reply.Results) != 1 || f.refIn(reply.Snapshot, `button "Old"`) == old {
		t.Errorf("got %+v", reply)
	}
	f.expect("n", "0")
	f.fail("stale_ref", "was in no snapshot", click("e9999"))

	// Each site has its own process, in which Chrome numbers nodes from the start.
	f.do(step("navigate", "", f.site.OtherURL+"/other.html"))
	danger := f.ref(`button "Danger"`)
	f.do(f.goTo("other.html"))
	f.fail("stale_ref", danger, click(danger))
	danger = f.ref(`button "Danger"`)
	f.fail("stale_ref", danger, step("reload", "", ""), click(danger))
	f.lacks(f.snapshot("", ""), "Pressed")

	danger = f.ref(`button "Danger"`)
	f.fail("wrong_tab", "is in tab 1", step("tab_new", "", f.site.URL+"/other.html"), click(danger))
}

func TestLongPageIsShownFromTheScreenOn(t *testing.T) {
	f := start(t, "")
	reply := f.do(f.goTo("rows.html?3000#r2000"))
	f.contains(reply, `"Row 2000."`, "more lines")
	f.lacks(reply, `"Row 0."`)
	f.contains(f.do(step("scroll", "", "top")), `"Row 0."`)
	f.contains(f.do(step("scroll", "", "bottom")), `"Row 2999."`)
	f.contains(f.do(step("scroll", "#r500", "")), `"Row 500."`)
	for _, limit := range []int{0, 2000, 40_000} {
		reply := f.run(farm.StepsRequest{Steps: []farm.Step{step("eval", "", `'"'.repeat(1e7)`)}, Query: "row", MaxChars: limit})
		data, _ := json.Marshal(reply)
		if want := cmp.Or(limit, 12_000); len(data) > want || len(data) < want/3 {
			t.Errorf("with max_chars %d the reply has %d", limit, len(data))
		}
		f.contains(reply, "10000000 characters in all")
	}
	if n := strings.Count(f.snapshot("", ""), "link"); n != 3000 {
		t.Errorf("the whole snapshot has %d links", n)
	}
}

func TestHundredThousandRows(t *testing.T) {
	f := start(t, "")
	reply := f.do(f.goTo("rows.html?100000"))
	f.contains(reply, `link "Row 0."`, "too large")
	if n := len(reply.String()); n > 5000 {
		t.Errorf("the reply has %d characters", n)
	}
	far := click(f.refIn(f.snapshot("", "row 99998."), `link "Row 99998."`))
	far.TimeoutMs = 60_000
	f.contains(f.do(far), "#r99998", `link "Row 99999."`)
}
