package speculate

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/browser/interact/outline"
	"slowlane/browser/observe"
	"slowlane/farm"
)

//go:embed boundary.js
var boundaryScript string

const worldName = "slowlane-fork"

// page is a tab with what drives and watches it: the parent's, a branch's or the commit's.
type page struct {
	tabID    int // 0 for the driver's active tab
	driver   *interact.Driver
	observer *observe.Observer
}

// where returns the tab's address and title, or nothing if it has closed.
func (p page) where(ctx context.Context) (url, title string) {
	tab, err := p.driver.Tab(p.tabID)
	if err != nil {
		return "", ""
	}
	return tab.Where(ctx)
}

// runUntimed takes a step of which nobody reads the duration or the page. Its failure is in the reply.
func (p page) runUntimed(ctx context.Context, s farm.Step) (farm.StepsReply, error) {
	w, err := p.driver.Walk(ctx, farm.StepsRequest{Steps: []farm.Step{s}, TabID: p.tabID, Snapshot: "none"})
	if err != nil {
		return farm.StepsReply{}, err
	}
	w.Untime()
	_, _ = w.Step(ctx, s)
	return w.End(ctx), context.Cause(ctx)
}

// shortened makes an exception fit for a reply, and leaves other errors as they are.
func shortened(err error) error {
	if e, threw := errors.AsType[*chrome.Exception](err); threw {
		return errors.New(outline.OneLine(e.Error(), 300))
	}
	return err
}

// callBoundary runs a method of boundary.js in the tab's top document.
func callBoundary(ctx context.Context, tab *chrome.Target, method string, argument, value any) error {
	world, err := tab.IsolatedWorld(ctx, tab.FrameID(), worldName)
	if err != nil {
		return err
	}
	literal, err := json.Marshal(argument)
	if err != nil {
		return err
	}
	expression := fmt.Sprintf("%s.%s(%s)", strings.TrimRight(boundaryScript, ";\r\n"), method, literal)
	return shortened(world.Eval(ctx, chrome.Script{Expression: expression, Silent: true}, value))
}
