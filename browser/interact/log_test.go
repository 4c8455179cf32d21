package interact_test

import (
	"encoding/json"
	"testing"

	"slowlane/browser/chrome/chrometest"
	"slowlane/farm"
)

// lastLocator returns the locator of the last action, by way of JSON.
func (f *fixture) lastLocator() (locator farm.Locator) {
	log, _ := f.Actions()
	data, err := json.Marshal(log[len(log)-1].Locator)
	chrometest.Must(f, err)
	chrometest.Must(f, json.Unmarshal(data, &locator))
	return locator
}

func (f *fixture) find(locator farm.Locator) string {
	f.Helper()
	ref, err := f.FindWithin(chrometest.Context(f), 0, locator, 0)
	chrometest.Must(f, err)
	return ref
}

func TestLocatorFindsTheElementInAnotherCopy(t *testing.T) {
	f := start(t, "list.html?names=Ann,Bob,Cy")
	f.contains(f.do(click(f.refIn(f.snapshot("", "bob"), `button "Remove"`))), "Removed Bob")
	bob, g := f.lastLocator(), f.private()
	g.do(g.goTo("list.html?ad&names=Dee,Cy,Ann,Bob"))
	g.contains(g.do(click(g.find(bob))), "Removed Bob")
	g.do(g.goTo("list.html?names=Ann,Cy"))
	if ref, err := g.FindWithin(t.Context(), 0, bob, 0); !farm.HasCode(err, "no_match") {
		t.Errorf("without Bob: %s, %v", ref, err)
	}

	f.do(f.goTo("frames.html"))
	g.do(g.goTo("frames.html"))
	for _, line := range []string{`clickable "Closed tile"`, `button "Slotted"`, `clickable`, `clickable "Tile near"`, `textbox "Field far"`} {
		f.do(step("hover", f.ref(line), ""))
		g.equal(g.find(f.lastLocator()), g.ref(line))
	}
}

func TestPasswordsAreMasked(t *testing.T) {
	f := start(t, "form.html")
	reply := f.do(step("fill", "[name=name]", "Zed"), step("fill", "#pw", "s3cret &1"))
	f.lacks(reply, "s3cret")
	f.do(step("press", "", "Enter"), step("eval", "", "'s3cret &1'.length"))
	f.fail("no_match", "#typo", briefly(step("fill", "#typo", "mistyped")))
	f.do(f.goTo("frames.html"))
	f.do(click(f.ref(`textbox "Pin"`)), step("type", "", "qzx"), step("press", "", "ß"))
	f.do(step("navigate", "", "http://me:basic-pass@"+f.site.URL[len("http://"):]+"/other.html"), step("wait", "", ""))

	log, dropped := f.Actions()
	shown, _ := json.Marshal(log)
	f.lacks(string(shown), "s3cret", "mistyped", "qzx", "ß", "basic-pass")
	f.equal(log[1].String(), `2. tab 1 fill input "Name" "Zed"`)
	f.equal(log[2].String(), `3. tab 1 fill input#pw "Password" "********"`)
	f.equal(log[3].Value, "Enter")
	f.equal(log[5].String(), `6. tab 1 fill "********" failed: no_match`)
	whole, _ := f.Unmasked()
	if dropped != 0 || whole[2].Value != "s3cret &1" {
		t.Errorf("dropped %d; to replay: %q", dropped, whole[2].Value)
	}
}
