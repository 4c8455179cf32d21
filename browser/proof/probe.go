package proof

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/performance"

	"slowlane/browser/chrome"
)

//go:embed work.js
var workScript string

// probe is a page in a private context, and so in a renderer of its own, that
// does fixed work.
type probe struct {
	tab   *chrome.Target
	close func()
}

// timing is what one piece of work took, in milliseconds.
type timing struct {
	wall float64 // by the page's clock
	cpu  float64 // on a core, by the kernel's; neither neighbours nor the governor add to it
}

// openProbe opens a probe. If pin is not nil it is given the new context while
// that is still empty.
func openProbe(ctx context.Context, b *chrome.Browser, pin func(cdp.BrowserContextID) (unpin func())) (*probe, error) {
	id, dispose, err := b.NewPrivateContext(ctx)
	if err != nil {
		return nil, err
	}
	p := &probe{close: dispose}
	if pin != nil {
		unpin := pin(id)
		p.close = func() { dispose(); unpin() }
	}
	if p.tab, err = b.NewTab(ctx, id); err == nil {
		p.tab.Send(performance.CommandEnable, nil)
		err = p.tab.MainWorld().Eval(ctx, chrome.Script{Expression: workScript, NoAwait: true}, nil)
	}
	if err != nil {
		p.close()
		return nil, fmt.Errorf("opening a page to measure in: %w", err)
	}
	return p, nil
}

// time does so many units of one of work.js's kinds of work.
func (p *probe) time(ctx context.Context, kind string, units int) (t timing, err error) {
	before, err := p.threadTime(ctx)
	if err != nil {
		return t, err
	}
	if t.wall, err = p.measure(ctx, fmt.Sprintf("work(%q, %d).ms", kind, units)); err != nil {
		return t, err
	}
	after, err := p.threadTime(ctx)
	if t.cpu = after - before; err == nil && t.cpu <= 0 {
		err = errors.New("this Chrome does not report the CPU time of a page")
	}
	return t, err
}

// measure returns the figure that an expression works out.
func (p *probe) measure(ctx context.Context, expression string) (figure float64, err error) {
	err = p.tab.MainWorld().Eval(ctx, chrome.Script{Expression: expression, NoAwait: true}, &figure)
	if _, threw := errors.AsType[*chrome.Exception](err); threw {
		return 0, fmt.Errorf("the measuring script failed: %w", err)
	}
	return figure, err
}

// threadTime is the CPU time of the page's main thread so far, in milliseconds.
func (p *probe) threadTime(ctx context.Context) (float64, error) {
	reply, err := cdp.Call(ctx, p.tab, performance.GetMetrics, cdp.Empty{})
	for _, m := range reply.Metrics {
		if m.Name == "ThreadTime" {
			return m.Value * 1000, nil
		}
	}
	return 0, err
}
