package reach

import (
	_ "embed"
	"fmt"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
)

//go:embed clock.js
var clockScript string

// clock starts the pages of a replay at the time of their recording, whose tokens and dates then still hold.
type clock struct {
	recorded time.Time
	// starts has the start of the session, under "", and of each run by its context.
	starts sync.Map
}

// restart makes it the recording's time now, for the targets that a context gets from now on.
func (c *clock) restart(context cdp.BrowserContextID) (forget func()) {
	c.starts.Store(context, time.Now())
	return func() { c.starts.Delete(context) }
}

func (c *clock) attached(t *chrome.Target) {
	start, isRun := c.starts.Load(t.Context)
	if !isRun {
		start, _ = c.starts.Load(cdp.BrowserContextID(""))
	}
	source := fmt.Sprintf("(%s)(%d)", clockScript, start.(time.Time).Sub(c.recorded).Milliseconds())
	if t.HasDOM() {
		t.Send(page.CommandEnable, nil)
		chrome.Send(t, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: source})
	} else {
		chrome.Send(t, runtime.Evaluate, runtime.EvaluateParams{Expression: source})
	}
}
