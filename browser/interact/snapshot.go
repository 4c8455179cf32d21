package interact

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/chromedp/cdproto/accessibility"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/domdebugger"
	"github.com/chromedp/cdproto/domsnapshot"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
	"slowlane/browser/interact/outline"
	"slowlane/farm"
	"slowlane/internal/clip"
)

const (
	// maxWhole is the weight, roughly in elements, up to which a document is
	// described whole. Chrome sends about 700 bytes for each element.
	maxWhole = 25_000
	// A heavier document is described in part.
	maxParts      = 300
	maxPartWeight = 4000

	maxText = 2 << 20 // bytes of a snapshot or a page's text
)

// capture is a tab's outline at one moment.
type capture struct {
	pageState
	document string
	url      string
	lines    outline.Outline
	partial  bool
}

type pageState struct {
	Title  string
	Scroll float64
	Weight int
}

const partialNote = "… the page is too large to describe whole; scroll, or use query or target"

// capture describes the tab, or the part under root. terms choose the parts of
// a page that is too large.
func (o *op) capture(ctx context.Context, root *handle, terms []string) (c *capture, err error) {
	for range 3 {
		if c, err = o.captureOnce(ctx, root, terms); !documentGone(err) {
			break
		}
	}
	return c, err
}

func (o *op) captureOnce(ctx context.Context, root *handle, terms []string) (*capture, error) {
	frames, err := o.frames(ctx)
	if err != nil {
		return nil, err
	}
	top := frames[0]
	r := reader{op: o, frames: frames, terms: terms, states: map[cdp.FrameID]pageState{}, doms: map[*chrome.Target]*outline.DOMSnapshot{}}
	for _, f := range frames {
		var state pageState
		if err := o.call(ctx, f, &state, "state"); err != nil && f == top {
			return nil, err
		}
		r.states[f.ID] = state
	}
	start := top
	if root != nil {
		start = root.frame
	}
	items, err := r.read(ctx, start, root)
	if err != nil {
		return nil, err
	}
	return &capture{
		pageState: r.states[top.ID], document: top.document(), url: cmp.Or(top.UnreachableURL, top.URL+top.Fragment),
		lines: outline.Flatten(items), partial: r.partial,
	}, nil
}

// reader gathers the documents of one capture.
type reader struct {
	*op
	frames  []*frame
	terms   []string
	states  map[cdp.FrameID]pageState
	doms    map[*chrome.Target]*outline.DOMSnapshot
	spent   int // the weight described so far
	partial bool
}

type axTree struct {
	Nodes []*outline.AXNode `json:"nodes"`
}

func (r *reader) read(ctx context.Context, f *frame, root *handle) (items []*outline.Item, err error) {
	src := outline.Source{Document: f.document(), Frame: func(backend int64) []*outline.Item {
		// A frame that is loading, hung or gone shows as empty.
		info, _ := describeNode(ctx, f, dom.DescribeNodeParams{BackendNodeID: cdp.BackendNodeID(backend)})
		child := frameByID(r.frames, info.FrameID)
		if child == nil {
			return nil
		}
		inner, _ := r.read(ctx, child, nil)
		return inner
	}}
	if root != nil {
		info, err := root.describe(ctx)
		if err != nil {
			return nil, err
		}
		src.Root = info.Backend
	}
	if weight := r.states[f.ID].Weight; r.spent+weight <= maxWhole {
		r.spent += weight
		src.Nodes, src.DOM, err = r.readWhole(ctx, f)
	} else {
		src.Nodes, err = r.readParts(ctx, f, root)
	}
	if err != nil {
		return nil, err
	}
	items = outline.Build(src)
	if err := stillLoaded(ctx, f); err != nil {
		return nil, err
	}
	return items, nil
}

func (r *reader) readWhole(ctx context.Context, f *frame) ([]*outline.AXNode, *outline.DOM, error) {
	// Chrome keeps a document's accessibility tree current from the first
	// request for it. Disabling the domain ends that, which would otherwise
	// slow the page that is being measured.
	f.target.Send(accessibility.CommandEnable, nil)
	pendingTree := chrome.Send(f.target, accessibility.GetFullAXTree, accessibility.GetFullAXTreeParams{FrameID: f.ID})
	f.target.Send(accessibility.CommandDisable, nil)

	// A DOM snapshot covers every document of its session.
	weight := 0
	for _, other := range r.frames {
		if other.target == f.target {
			weight += r.states[other.ID].Weight
		}
	}
	var pendingDOM *chrome.Pending
	if r.doms[f.target] == nil {
		r.doms[f.target] = new(outline.DOMSnapshot)
		if weight <= 2*maxWhole {
			pendingDOM = chrome.Send(f.target, domsnapshot.CaptureSnapshot, domsnapshot.CaptureSnapshotParams{ComputedStyles: outline.Styles()})
		}
	}
	var tree axTree
	err := pendingTree.Wait(ctx, &tree)
	if err == nil && pendingDOM != nil {
		err = pendingDOM.Wait(ctx, r.doms[f.target])
	}
	if err != nil {
		return nil, nil, err
	}
	var listeners []outline.Listener
	if len(tree.Nodes) > 0 {
		listeners = r.listeners(ctx, f, tree.Nodes[0].Backend)
	}
	return tree.Nodes, r.doms[f.target].Document(string(f.ID), listeners), nil
}

// listeners lists those of the page's own scripts, outside shadow roots. Without them, only what reacts to a click is known.
func (r *reader) listeners(ctx context.Context, f *frame, document int64) []outline.Listener {
	// Outside an object group, Chrome does not describe each listener's function. With pierce it can crash the page.
	resolved, err := cdp.Call(ctx, f.target, dom.ResolveNode, dom.ResolveNodeParams{BackendNodeID: cdp.BackendNodeID(document)})
	if err != nil {
		return nil
	}
	id := chrome.ObjectOf(resolved.Object).ID
	defer chrome.Send(f.target, runtime.ReleaseObject, runtime.ReleaseObjectParams{ObjectID: id})
	var found struct {
		Listeners []outline.Listener `json:"listeners"`
	}
	_ = chrome.CallInto(ctx, f.target, domdebugger.GetEventListeners, domdebugger.GetEventListenersParams{ObjectID: id, Depth: new(int64(-1))}, &found)
	return found.Listeners
}

func (r *reader) readParts(ctx context.Context, f *frame, root *handle) ([]*outline.AXNode, error) {
	parts, _, err := r.list(ctx, f, maxParts, "parts", root, r.terms, maxParts, maxPartWeight)
	if err != nil {
		return nil, err
	}
	r.partial = r.partial || root == nil || len(parts) > 1
	pending := make([]*chrome.Pending, len(parts))
	for i, part := range parts {
		pending[i] = chrome.Send(f.target, accessibility.QueryAXTree, accessibility.QueryAXTreeParams{ObjectID: part.object.ID})
	}
	var nodes []*outline.AXNode
	for _, p := range pending {
		var tree axTree
		if err := p.Wait(ctx, &tree); err != nil {
			return nil, err
		}
		nodes = append(nodes, tree.Nodes...)
	}
	return nodes, nil
}

func (o *op) format(budget, width int) outline.Format {
	return outline.Format{Budget: budget, Width: width, Ref: func(n outline.Node) string { return o.refs.of(o.tab.id, n) }}
}

// remember makes c what the next diff is against, and returns its predecessor.
func (o *op) remember(c *capture) (old *capture) {
	o.mu.Lock()
	defer o.mu.Unlock()
	old, o.tab.shown = o.tab.shown, c
	return old
}

// within calls f with the target's element, or with nil for no target.
func (o *op) within(ctx context.Context, target string, f func(root *handle) error) error {
	if target == "" {
		return o.retry(ctx, "the page", func(int) error { return f(nil) })
	}
	return o.with(ctx, target, func(h *handle, _ int) error { return f(h) })
}

// Snapshot describes a tab, one element a line. target narrows it to an
// element, and query to the lines that match. Tab 0 is the active one.
func (d *Driver) Snapshot(ctx context.Context, tabID int, target, query string) (text string, err error) {
	err = d.look(ctx, tabID, func(ctx context.Context, o *op) error {
		return o.within(ctx, target, func(root *handle) error {
			terms := outline.Terms(query)
			c, err := o.capture(ctx, root, terms)
			if err != nil {
				return err
			}
			if len(terms) > 0 {
				text, _ = c.lines.Find(query, o.format(maxText, replyWidth))
			} else {
				text = cmp.Or(c.lines.All(o.format(maxText, 2000)), "(nothing visible)")
			}
			if root == nil && len(terms) == 0 {
				o.remember(c)
			}
			if c.partial {
				text += "\n" + partialNote
			}
			return nil
		})
	})
	return text, err
}

// Text returns the rendered text of a tab and then of its frames, or of the
// target. With a query it returns the matching lines and their neighbours.
func (d *Driver) Text(ctx context.Context, tabID int, target, query string) (text string, err error) {
	terms := outline.Terms(query)
	err = d.look(ctx, tabID, func(ctx context.Context, o *op) error {
		return o.within(ctx, target, func(root *handle) (err error) {
			text, err = o.text(ctx, root)
			return err
		})
	})
	if err != nil {
		return "", err
	}
	var kept []string
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	matches := func(i int) bool { return i >= 0 && i < len(lines) && outline.Matches(lines[i], terms) }
	for i, line := range lines {
		if strings.TrimSpace(line) != "" && (len(terms) == 0 || matches(i-1) || matches(i) || matches(i+1)) {
			kept = append(kept, line)
		}
	}
	if len(kept) == 0 && len(terms) > 0 {
		return fmt.Sprintf("none of %d lines matches %q", len(lines), query), nil
	}
	return clip.Bytes(strings.Join(kept, "\n"), maxText), nil
}

// maxSearched bounds the characters of a page's text that are read.
const maxSearched = 8 << 20

func (o *op) text(ctx context.Context, root *handle) (text string, err error) {
	if root != nil {
		inner, _, err := o.inside(ctx, root)
		if err != nil {
			return "", err
		}
		if inner != nil {
			err = o.call(ctx, inner, &text, "text", nil, maxSearched)
		} else {
			err = o.call(ctx, root.frame, &text, "text", root, maxSearched)
		}
		return text, err
	}
	frames, err := o.frames(ctx)
	for _, f := range frames {
		var part string
		if err := o.call(ctx, f, &part, "text", nil, max(0, maxSearched-len(text)), o.opts.Opaque); err != nil && f.parent == nil {
			return "", err
		}
		text += part + "\n"
	}
	return text, err
}

// Box scrolls the target into view and returns where it lies in the top
// document, in CSS pixels.
func (d *Driver) Box(ctx context.Context, tabID int, target string) (x, y, width, height float64, err error) {
	err = d.look(ctx, tabID, func(ctx context.Context, o *op) error {
		return o.with(ctx, target, func(h *handle, _ int) error {
			var box, view rect
			if err := o.call(ctx, h.frame, &box, "box", h); err != nil {
				return err
			}
			from, top, err := o.toTop(ctx, h.frame, box.point, false)
			if err != nil {
				return err
			}
			to, _, err := o.toTop(ctx, h.frame, moved(box.point, box.Width, box.Height), false)
			if err == nil {
				err = o.call(ctx, top, &view, "viewport")
			}
			x, y, width, height = from.X+view.X, from.Y+view.Y, to.X-from.X, to.Y-from.Y
			return err
		})
	})
	return x, y, width, height, err
}

// maxLabels bounds the refs that are drawn on a screenshot.
const maxLabels = 200

// Labels lists the controls that can be seen and pointed at, with their boxes in the viewport.
func (d *Driver) Labels(ctx context.Context, tabID int) (labels []farm.Label, err error) {
	err = d.look(ctx, tabID, func(ctx context.Context, o *op) error {
		c, err := o.capture(ctx, nil, nil)
		if err != nil {
			return err
		}
		frames, err := o.frames(ctx)
		for _, l := range c.lines {
			if err != nil || len(labels) == maxLabels || !l.OnScreen || !l.TakesPointer() {
				continue
			}
			h, gone := o.resolveNode(ctx, frames, l.Node)
			var free point
			if gone != nil || o.call(ctx, h.frame, &free, "shown", h) != nil {
				continue
			}
			if _, _, hidden := o.toTop(ctx, h.frame, free, true); hidden != nil {
				continue
			}
			if box, _, gone := o.boxOf(ctx, h); gone == nil {
				labels = append(labels, farm.Label{
					Ref: o.refs.of(o.tab.id, l.Node), Element: l.Label(40),
					X: math.Round(box.X), Y: math.Round(box.Y), Width: math.Round(box.Width), Height: math.Round(box.Height),
				})
			}
		}
		return cmp.Or(err, context.Cause(ctx))
	})
	return labels, err
}
