package chrome_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
	ct "slowlane/browser/chrome/chrometest"
)

func evalJSON(t *testing.T, w chrome.World, script chrome.Script) string {
	t.Helper()
	var value jsonv2.Value
	ct.Must(t, w.Eval(ct.Context(t), script, &value))
	return string(value)
}

func refusedByChrome(err error) bool {
	_, refused := errors.AsType[*cdproto.Error](err)
	return refused
}

func TestEval(t *testing.T) {
	tab := ct.Tab(t, ct.Launch(t))
	ctx, world := ct.Context(t), tab.MainWorld()

	t.Run("values", func(t *testing.T) {
		for _, c := range []struct {
			script chrome.Script
			want   string
		}{
			{chrome.Script{Expression: `Promise.resolve([1, ""])`}, `[1,""]`},
			{chrome.Script{Expression: `new Promise(() => {})`, NoAwait: true}, `{}`},
			{chrome.Script{Expression: `null`}, `null`},
			{chrome.Script{Expression: `undefined`}, ``},
			{chrome.Script{Expression: `navigator.userActivation.isActive`}, `false`},
			{chrome.Script{Expression: `navigator.userActivation.isActive`, UserGesture: true}, `true`},
		} {
			if got := evalJSON(t, world, c.script); got != c.want {
				t.Errorf("%+v gave %q, want %q", c.script, got, c.want)
			}
		}
	})

	t.Run("decoding", func(t *testing.T) {
		var got struct{ Text string }
		ct.Must(t, world.Eval(ctx, chrome.Script{Expression: `({text: "half \ud83d"})`}, &got))
		if got.Text != "half \ufffd" {
			t.Errorf("got %q", got.Text)
		}
		if world.Eval(ctx, chrome.Script{Expression: `undefined`}, &got) == nil {
			t.Error("undefined passed for a struct")
		}
		ct.Must(t, world.Eval(ctx, chrome.Script{Expression: `undefined`}, nil))
	})

	t.Run("objects and arguments", func(t *testing.T) {
		var object chrome.Object
		ct.Must(t, world.Eval(ctx, chrome.Script{Expression: `({n: 7})`, Group: "test"}, &object))
		call := chrome.Script{
			Function: `function (self, missing, ...rest) { return [this.n, self === this, typeof missing, ...rest] }`,
			This:     object,
			Args:     []any{object, chrome.Object{}, "", nil, 0, false, []int{}, struct{}{}},
		}
		if got, want := evalJSON(t, world, call), `[7,true,"undefined","",null,0,false,[],{}]`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		ct.Must(t, chrome.Do(ctx, tab, runtime.ReleaseObjectGroup, runtime.ReleaseObjectGroupParams{ObjectGroup: "test"}))
		if err := world.Eval(ctx, call, nil); !refusedByChrome(err) {
			t.Errorf("a call on a released object gave %v", err)
		}
		ct.Must(t, world.Eval(ctx, chrome.Script{Expression: `null`}, &object))
		if object != (chrome.Object{}) {
			t.Errorf("null became %v", object)
		}
	})

	t.Run("exceptions", func(t *testing.T) {
		for expression, want := range map[string]string{
			`throw new TypeError("first\nsecond")`: "TypeError: first",
			`Promise.reject(new Error("late"))`:    "Error: late",
			`throw "text"`:                         "Uncaught",
		} {
			err := world.Eval(ctx, chrome.Script{Expression: expression}, nil)
			if e, threw := errors.AsType[*chrome.Exception](err); !threw || e.Error() != want {
				t.Errorf("%s gave %v, want the exception %s", expression, err, want)
			}
		}
	})

	t.Run("timeout", func(t *testing.T) {
		if err := world.Eval(ctx, chrome.Script{Expression: `for (;;);`, Timeout: 50 * time.Millisecond}, nil); !refusedByChrome(err) {
			t.Errorf("an endless loop gave %v", err)
		}
	})
}

func TestIsolatedWorld(t *testing.T) {
	site := ct.Serve(t, http.FileServer(http.Dir("testdata")))
	tab := ct.Tab(t, ct.Launch(t))
	ctx := ct.Context(t)
	ct.Navigate(t, tab, site.URL+"/worlds.html")
	tree, err := tab.FrameTree(ctx)
	ct.Must(t, err)
	if tree.Frame.ID != tab.FrameID() || len(tree.Children) != 1 {
		t.Fatalf("the frames are %+v", tree)
	}
	isolated := func(frame chrome.Frame, name string) chrome.World {
		world, err := tab.IsolatedWorld(ctx, frame.ID, name)
		ct.Must(t, err)
		return world
	}
	ours := isolated(tree.Frame, "ours")
	ct.Must(t, ours.Eval(ctx, chrome.Script{Expression: `globalThis.owner = "us"`}, nil))

	const look = `[document.title, globalThis.owner]`
	for name, c := range map[string]struct {
		world chrome.World
		want  string
	}{
		"the main world": {tab.MainWorld(), `["top","page"]`},
		"the same name":  {isolated(tree.Frame, "ours"), `["top","us"]`},
		"another name":   {isolated(tree.Frame, "other"), `["top",null]`},
		"another frame":  {isolated(tree.Children[0].Frame, "ours"), `["inner",null]`},
	} {
		if got := evalJSON(t, c.world, chrome.Script{Expression: look}); got != c.want {
			t.Errorf("%s sees %s, want %s", name, got, c.want)
		}
	}
	if got := evalJSON(t, ours, chrome.Script{Function: `(name) => globalThis[name]`, Args: []any{"owner"}}); got != `"us"` {
		t.Errorf("a function sees %s", got)
	}

	ct.Navigate(t, tab, site.URL+"/worlds.html?again")
	if got := evalJSON(t, isolated(tree.Frame, "ours"), chrome.Script{Expression: look}); got != `["top",null]` {
		t.Errorf("the next document's world sees %s", got)
	}
	if _, err := tab.IsolatedWorld(ctx, tree.Children[0].Frame.ID, "ours"); !refusedByChrome(err) {
		t.Errorf("a frame that is gone gave %v", err)
	}
}
