package observe

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/cdp"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

// worldName names our isolated world. It shares a page's DOM, but none of its
// variables or prototypes.
const worldName = "slowlane-observe"

// askFrame decodes the value of an expression in our world of a frame that lives in t.
func askFrame(ctx context.Context, t *chrome.Target, frame cdp.FrameID, expression string, value any) error {
	world, err := t.IsolatedWorld(ctx, frame, worldName)
	if err != nil {
		return err
	}
	err = world.Eval(ctx, chrome.Script{Expression: expression, Silent: true}, value)
	if e, threw := errors.AsType[*chrome.Exception](err); threw {
		return farm.Errorf(http.StatusConflict, farm.CodeObserveFailed, "tab %d could not be observed: %.200s", t.TabID, formatValue(e.Thrown())).
			WithHint("Try again, or reload the page.")
	}
	return err
}

// Limits on asking a page's frames. One that hangs must not cost the answer of the rest.
const (
	maxFrames     = 200
	framePatience = 3 * time.Second
)

// askFrames evaluates an expression in each frame below a tab's top document, of whatever site.
// It returns the values of those that answered.
func askFrames(ctx context.Context, b *chrome.Browser, tab *chrome.Target, expression string) []json.RawMessage {
	ctx, cancel := context.WithTimeout(ctx, framePatience)
	defer cancel()
	var asking sync.WaitGroup
	var asked atomic.Int32
	answers := make(chan json.RawMessage, maxFrames)
	var ask func(t *chrome.Target, tree chrome.FrameTree)
	ask = func(t *chrome.Target, tree chrome.FrameTree) {
		if tree.Frame.ID != tab.FrameID() && asked.Add(1) <= maxFrames {
			asking.Go(func() {
				var value json.RawMessage
				if askFrame(ctx, t, tree.Frame.ID, expression, &value) == nil {
					answers <- value
				}
			})
		}
		for _, child := range tree.Children {
			ask(t, child)
		}
	}
	for _, t := range b.Targets() {
		if t.Tab == tab && t.HasDOM() {
			asking.Go(func() {
				if tree, err := t.FrameTree(ctx); err == nil {
					ask(t, tree)
				}
			})
		}
	}
	asking.Wait()
	close(answers)
	values := []json.RawMessage{}
	for value := range answers {
		values = append(values, value)
	}
	return values
}
