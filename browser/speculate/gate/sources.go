package gate

import (
	"context"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"

	"slowlane/browser/chrome"
)

const (
	// At least maxSources frames and workers are remembered. They outlive their frames, as requests do.
	maxSources = 20_000
	// traceWithin is how long a write from an unknown frame waits for busy pages to claim it.
	traceWithin = 10 * time.Second
)

// source is where a request comes from. Chrome names only its frame or worker.
type source struct {
	context cdp.BrowserContextID
	tab     target.ID // "" for shared and service workers
	kind    string    // as farm.GatedRequest.Source
}

func sourceOf(t *chrome.Target) source {
	s := source{context: t.Context, kind: t.Type}
	for top := t; top != nil; top = top.Parent {
		s.context = top.Context
		if top.Type == chrome.TypePage {
			s.tab = top.ID
		}
	}
	switch {
	case t.Type == chrome.TypeFrame:
		s.kind = "frame"
	case t.Type == chrome.TypePage && t.OpenerID != "":
		s.kind = "popup"
	}
	return s
}

// sources maps the ids of frames and workers, in two generations.
type sources struct {
	young, old map[string]source
	changed    chan struct{} // closed and replaced by add
}

func newSources() sources { return sources{young: map[string]source{}, changed: make(chan struct{})} }

func (s *sources) add(id string, from source) {
	if len(s.young) >= maxSources {
		s.young, s.old = map[string]source{}, s.young
	}
	s.young[id] = from
	close(s.changed)
	s.changed = make(chan struct{})
}

// find returns a frame's or worker's source and gate. The caller holds mu.
func (n *Network) find(id string) (from source, g *Gate, known bool) {
	if from, known = n.sources.young[id]; !known {
		from, known = n.sources.old[id]
	}
	if !known {
		t := n.Browser.Target(target.ID(id))
		if t == nil {
			return from, nil, false
		}
		from = sourceOf(t)
	}
	return from, n.gateOf(from), true
}

func (n *Network) addFrame(in *chrome.Target, id cdp.FrameID) {
	if id == in.FrameID() {
		return
	}
	from := sourceOf(in)
	from.kind = "frame"
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sources.add(string(id), from)
}

func (n *Network) followFrames(t *chrome.Target) {
	chrome.On(t.Session, page.FrameAttached, func(e page.EventFrameAttached) { n.addFrame(t, e.FrameID) })
}

func (n *Network) addTree(in *chrome.Target, tree chrome.FrameTree) {
	n.addFrame(in, tree.Frame.ID)
	for _, child := range tree.Children {
		n.addTree(in, child)
	}
}

// trace finds the source of a request that overtook the news of its frame, by asking every page.
func (n *Network) trace(id string) (from source, g *Gate, known bool) {
	ctx, cancel := context.WithTimeout(n.life, traceWithin)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer cancel()
	asking.Go(func() {
		defer cancel()
		var pages sync.WaitGroup
		for _, t := range n.Browser.Targets() {
			if t.HasDOM() {
				pages.Go(func() {
					if tree, err := t.FrameTree(ctx); err == nil {
						n.addTree(t, tree)
					}
				})
			}
		}
		pages.Wait()
	})
	for {
		over := ctx.Err() != nil
		n.mu.Lock()
		from, g, known = n.find(id)
		changed := n.sources.changed
		n.mu.Unlock()
		if known || over {
			return from, g, known
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
