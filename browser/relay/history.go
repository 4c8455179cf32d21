package relay

import (
	"bytes"
	_ "embed"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
)

//go:embed unrestorable.js
var unrestorableScript string

// needsFreshLoads reports whether a command is one by which Playwright or chromedp sets up a page. After going
// back both wait for a load, which a page from the back/forward cache never has.
func needsFreshLoads(m message) bool {
	switch m.Method {
	case page.CommandAddScriptToEvaluateOnNewDocument:
		return bytes.Contains(m.Params, []byte(`"worldName":"__playwright_utility_world`))
	case runtime.CommandEvaluate:
		return bytes.HasPrefix(m.Params, []byte(`{"expression":"self"`))
	}
	return false
}

// keepFromCache keeps a session's pages out of the back/forward cache, for as long as that session lasts.
func (c *client) keepFromCache(sessionID string) {
	c.sendOwn(sessionID, page.CommandAddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{
		Source: unrestorableScript, WorldName: "slowlane-history", RunImmediately: new(true),
	})
}
