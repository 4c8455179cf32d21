package audit

import (
	"context"
	"errors"

	"slowlane/browser/chrome"
)

// wait waits for commands that were sent together.
func wait(ctx context.Context, commands ...*chrome.Pending) error {
	for _, p := range commands {
		if err := p.Wait(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// worldName names the isolated world in which a loaded page is looked at.
const worldName = "slowlane-audit"

var errThrown = errors.New("the page made our script fail")

// query runs a script of ours silently. What it throws is the page's own text, and so is kept out of reports.
func query(ctx context.Context, in chrome.World, script chrome.Script, result any) error {
	script.Silent = true
	err := in.Eval(ctx, script, result)
	if _, threw := errors.AsType[*chrome.Exception](err); threw {
		return errThrown
	}
	return err
}

// queryPage is query for an expression among the page's own scripts, where watch.js is.
func (r *run) queryPage(ctx context.Context, expression string, result any) error {
	return query(ctx, r.tab.MainWorld(), chrome.Script{Expression: expression}, result)
}
