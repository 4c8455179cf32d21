package interact

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/dom"

	"slowlane/browser/chrome"
	"slowlane/browser/interact/outline"
)

//go:embed page.js
var helpersScript string

//go:embed hands.js
var handsScript string

// maxFrames bounds the frames of a tab that are searched and described.
const maxFrames = 100

// frame is one document of a tab.
type frame struct {
	chrome.Frame
	target *chrome.Target // the session that reaches it
	parent *frame
}

// document names what is loaded in the frame. Chrome numbers nodes anew in
// each process, so a node's number means nothing without it.
func (f *frame) document() string { return string(f.ID) + "/" + string(f.LoaderID) }

// localFrames lists the frames that one session reaches, its own first.
func localFrames(ctx context.Context, target *chrome.Target) ([]*frame, error) {
	tree, err := target.FrameTree(ctx)
	if err != nil {
		return nil, err
	}
	var frames []*frame
	for queue := []chrome.FrameTree{tree}; len(queue) > 0; queue = append(queue[1:], queue[0].Children...) {
		frames = append(frames, &frame{Frame: queue[0].Frame, target: target})
	}
	return frames, nil
}

func (o *op) top(ctx context.Context) (*frame, error) {
	frames, err := localFrames(ctx, o.tab.Target)
	if err != nil {
		return nil, err
	}
	return frames[0], nil
}

// frames lists the tab's frames, the top one first. It leaves out those in
// another process that has crashed or does not answer.
func (o *op) frames(ctx context.Context) ([]*frame, error) {
	all, err := localFrames(ctx, o.tab.Target)
	if err != nil {
		return nil, err
	}
	for _, target := range o.targets() {
		if target.Type == chrome.TypeFrame && !target.Crashed() && len(all) < maxFrames {
			probe, cancel := context.WithTimeout(ctx, o.pace.probe)
			frames, _ := localFrames(probe, target)
			cancel()
			all = append(all, frames...)
		}
	}
	linked := all[:1:1]
	for _, f := range all[1:] {
		if f.parent = frameByID(linked, f.ParentID); f.parent != nil && len(linked) < maxFrames {
			linked = append(linked, f)
		}
	}
	return linked, context.Cause(ctx)
}

func frameByID(frames []*frame, id cdp.FrameID) *frame {
	if i := slices.IndexFunc(frames, func(f *frame) bool { return f.ID == id }); i >= 0 {
		return frames[i]
	}
	return nil
}

var errDocumentGone = errors.New("the document is gone")

// documentGone reports whether err means that a navigation got in the way.
func documentGone(err error) bool {
	e, ok := errors.AsType[*cdproto.Error](err)
	return errors.Is(err, errDocumentGone) || ok && slices.ContainsFunc([]string{
		"context", "navigated", "Could not find object", "No frame", "rame with the given", "Not attached to an active page", "same JavaScript world", "was collected",
	}, func(s string) bool { return strings.Contains(e.Message, s) })
}

const worldName = "slowlane-interact"

// world is our isolated world in one document.
type world struct {
	chrome.World
	helpers chrome.Object // what page.js makes
}

func (o *op) world(ctx context.Context, f *frame) (*world, error) {
	if !slices.Contains(o.sessions, f.target) {
		o.sessions = append(o.sessions, f.target)
	}
	o.mu.Lock()
	w := o.tab.worlds[f.document()]
	o.mu.Unlock()
	if w != nil {
		return w, nil
	}
	isolated, err := f.target.IsolatedWorld(ctx, f.ID, worldName)
	if err != nil {
		return nil, err
	}
	w = &world{World: isolated}
	err = shortened(w.Eval(ctx, chrome.Script{Expression: stopwatchScript + handsScript + namingScript + helpersScript, NoAwait: true}, &w.helpers))
	if err == nil {
		err = stillLoaded(ctx, f)
	}
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.tab.worlds) > 2*maxFrames {
		clear(o.tab.worlds)
	}
	o.tab.worlds[f.document()] = w
	return w, nil
}

// stillLoaded fails if the frame holds another document by now.
func stillLoaded(ctx context.Context, f *frame) error {
	now, err := localFrames(ctx, f.target)
	if current := frameByID(now, f.ID); err == nil && (current == nil || current.LoaderID != f.LoaderID) {
		return errDocumentGone
	}
	return err
}

// thrownText is what a script threw, on one line and without its stack.
func thrownText(e *chrome.Exception) string {
	thrown := e.Thrown()
	text, _, _ := strings.Cut(thrown.Description, "\n    at ")
	return outline.OneLine(cmp.Or(text, string(thrown.Value)), 500)
}

// shortened makes an exception fit for a reply, and leaves other errors as they are.
func shortened(err error) error {
	if e, threw := errors.AsType[*chrome.Exception](err); threw {
		return errors.New(thrownText(e))
	}
	return err
}

// handle is an object in our world of a frame: an element, or a list of them.
type handle struct {
	frame  *frame
	object chrome.Object
}

// callHelper is the function that runs a helper of page.js by its name.
const callHelper = "function (name, ...a) { return this[name](...a) }"

// invoke runs a helper, and stores its value as World.Eval does. A nil *handle is passed as undefined.
func (o *op) invoke(ctx context.Context, f *frame, result any, helper string, values []any) error {
	w, err := o.world(ctx, f)
	if err != nil {
		return err
	}
	args := []any{helper}
	for _, v := range values {
		switch h, isHandle := v.(*handle); {
		case !isHandle:
			args = append(args, v)
		case h == nil:
			args = append(args, chrome.Object{})
		default:
			args = append(args, h.object)
		}
	}
	err = w.Eval(ctx, chrome.Script{Function: callHelper, This: w.helpers, Args: args, Group: o.group}, result)
	if documentGone(err) { // document.open, for one, ends a world under the same name
		o.mu.Lock()
		delete(o.tab.worlds, f.document())
		o.mu.Unlock()
	}
	return shortened(err)
}

// problem is why a helper could not go on. Its message follows the target's name.
type problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Retry   bool   `json:"retry"`
}

func (p *problem) Error() string { return p.Message }

// call runs a helper of page.js and decodes its value into result, unless that is nil.
func (o *op) call(ctx context.Context, f *frame, result any, helper string, values ...any) error {
	var value jsonv2.Value
	if err := o.invoke(ctx, f, &value, helper, values); err != nil {
		return err
	}
	if p := new(problem); value.Kind() == '{' && json.Unmarshal(value, p) == nil && p.Code != "" {
		return p
	}
	if result == nil {
		return nil
	}
	if err := json.Unmarshal(value, result); err != nil {
		return fmt.Errorf("the value of %s: %w", helper, err)
	}
	return nil
}

// object runs a helper that returns an object, or null.
func (o *op) object(ctx context.Context, f *frame, helper string, values ...any) (*handle, error) {
	var object chrome.Object
	if err := o.invoke(ctx, f, &object, helper, values); err != nil || object.ID == "" {
		return nil, err
	}
	return &handle{f, object}, nil
}

// list runs a helper that returns elements, and returns the first few and their number.
func (o *op) list(ctx context.Context, f *frame, few int, helper string, values ...any) ([]*handle, int, error) {
	all, err := o.object(ctx, f, helper, values...)
	if err != nil {
		return nil, 0, err
	}
	var size struct{ Count int }
	if err := o.call(ctx, f, &size, "count", all); err != nil {
		return nil, 0, err
	}
	items := make([]*handle, min(few, size.Count))
	for i := range items {
		if items[i], err = o.object(ctx, f, "item", all, i); err != nil {
			return nil, 0, err
		}
	}
	return items, size.Count, nil
}

// node returns the handle of a node of the frame's document.
func (o *op) node(ctx context.Context, f *frame, backend int64) (*handle, error) {
	w, err := o.world(ctx, f)
	if err != nil {
		return nil, err
	}
	resolved, err := cdp.Call(ctx, f.target, dom.ResolveNode, dom.ResolveNodeParams{
		BackendNodeID: cdp.BackendNodeID(backend), ExecutionContextID: w.ID, ObjectGroup: o.group,
	})
	object := chrome.ObjectOf(resolved.Object)
	if _, refused := errors.AsType[*cdproto.Error](err); refused || err == nil && object.ID == "" {
		return nil, errDocumentGone
	}
	return &handle{f, object}, err
}

// owner returns the iframe element that holds f.
func (o *op) owner(ctx context.Context, f *frame) (*handle, error) {
	owner, err := cdp.Call(ctx, f.parent.target, dom.GetFrameOwner, dom.GetFrameOwnerParams{FrameID: f.ID})
	if err != nil {
		return nil, err
	}
	return o.node(ctx, f.parent, int64(owner.BackendNodeID))
}

// nodeInfo is what is read of a cdp.Node.
type nodeInfo struct {
	Backend     int64              `json:"backendNodeId"`
	FrameID     cdp.FrameID        `json:"frameId"`
	ShadowType  cdp.ShadowRootType `json:"shadowRootType"`
	ShadowRoots []nodeInfo         `json:"shadowRoots"`
}

func describeNode(ctx context.Context, f *frame, which dom.DescribeNodeParams) (nodeInfo, error) {
	var described struct {
		Node nodeInfo `json:"node"`
	}
	err := chrome.CallInto(ctx, f.target, dom.DescribeNode, which, &described)
	return described.Node, err
}

func (h *handle) describe(ctx context.Context) (nodeInfo, error) {
	return describeNode(ctx, h.frame, dom.DescribeNodeParams{ObjectID: h.object.ID})
}

// inside returns the frame that an element holds, or else its shadow root,
// closed or not. Both are nil if it has neither.
func (o *op) inside(ctx context.Context, h *handle) (*frame, *handle, error) {
	info, err := h.describe(ctx)
	if err != nil {
		return nil, nil, err
	}
	if info.FrameID != "" && info.FrameID != h.frame.ID {
		frames, err := o.frames(ctx)
		return frameByID(frames, info.FrameID), nil, err
	}
	if len(info.ShadowRoots) == 0 || info.ShadowRoots[0].ShadowType == cdp.ShadowRootTypeUserAgent {
		return nil, nil, nil
	}
	root, err := o.node(ctx, h.frame, info.ShadowRoots[0].Backend)
	return nil, root, err
}
