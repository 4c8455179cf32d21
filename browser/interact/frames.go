package interact

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp/jsonv2"

	"slowlane/browser/chrome"
	"slowlane/browser/interact/outline"
)

//go:embed page.js
var helpersScript string

// maxFrames bounds the frames of a tab that are searched and described.
const maxFrames = 100

// frame is one document of a tab.
type frame struct {
	frameInfo
	target *chrome.Target // the session that reaches it
	parent *frame
}

type frameInfo struct {
	ID             string `json:"id"`
	ParentID       string `json:"parentId"`
	LoaderID       string `json:"loaderId"`
	URL            string `json:"url"`
	Fragment       string `json:"urlFragment"`
	UnreachableURL string `json:"unreachableUrl"`
}

// document names what is loaded in the frame. Chrome numbers nodes anew in
// each process, so a node's number means nothing without it.
func (f frameInfo) document() string { return f.ID + "/" + f.LoaderID }

type frameTree struct {
	Frame    frameInfo   `json:"frame"`
	Children []frameTree `json:"childFrames"`
}

// localFrames lists the frames that one session reaches, its own first.
func localFrames(ctx context.Context, target *chrome.Target) ([]*frame, error) {
	var result struct {
		Tree frameTree `json:"frameTree"`
	}
	if err := target.Call(ctx, "Page.getFrameTree", nil, &result); err != nil {
		return nil, err
	}
	var frames []*frame
	for queue := []frameTree{result.Tree}; len(queue) > 0; queue = append(queue[1:], queue[0].Children...) {
		frames = append(frames, &frame{frameInfo: queue[0].Frame, target: target})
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

func frameByID(frames []*frame, id string) *frame {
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

// world is our isolated world in one document.
type world struct {
	contextID int64
	helpers   string // the object that page.js makes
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
	var created struct {
		ID int64 `json:"executionContextId"`
	}
	if err := f.target.Call(ctx, "Page.createIsolatedWorld", args{"frameId": f.ID, "worldName": "slowlane-interact"}, &created); err != nil {
		return nil, err
	}
	helpers, err := evaluate(ctx, f.target, "Runtime.evaluate", args{"expression": helpersScript, "contextId": created.ID})
	if err == nil {
		err = stillLoaded(ctx, f)
	}
	if err != nil {
		return nil, err
	}
	w = &world{created.ID, helpers.ID}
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

// remote is a value in a page.
type remote struct {
	ID          string       `json:"objectId"`
	Value       jsonv2.Value `json:"value"`
	Description string       `json:"description"`
}

// thrown is an exception in a page.
type thrown struct{ text string }

func (t *thrown) Error() string { return t.text }

func evaluate(ctx context.Context, target *chrome.Target, method string, params args) (remote, error) {
	var reply struct {
		Result    remote `json:"result"`
		Exception *struct {
			Value remote `json:"exception"`
		} `json:"exceptionDetails"`
	}
	if err := target.Call(ctx, method, params, &reply); err != nil {
		return remote{}, err
	}
	if e := reply.Exception; e != nil {
		text, _, _ := strings.Cut(e.Value.Description, "\n    at ")
		if text == "" {
			text = string(e.Value.Value)
		}
		return remote{}, &thrown{outline.OneLine(text, 500)}
	}
	return reply.Result, nil
}

// handle is an object in our world of a frame: an element, or a list of them.
type handle struct {
	frame *frame
	id    string
}

func (o *op) invoke(ctx context.Context, f *frame, byValue bool, helper string, values []any) (remote, error) {
	w, err := o.world(ctx, f)
	if err != nil {
		return remote{}, err
	}
	arguments := []args{{"value": helper}}
	for _, v := range values {
		if h, ok := v.(*handle); !ok {
			arguments = append(arguments, args{"value": v})
		} else if h == nil {
			arguments = append(arguments, args{})
		} else {
			arguments = append(arguments, args{"objectId": h.id})
		}
	}
	result, err := evaluate(ctx, f.target, "Runtime.callFunctionOn", args{
		"objectId": w.helpers, "functionDeclaration": "function (name, ...a) { return this[name](...a) }", "arguments": arguments,
		"returnByValue": byValue, "awaitPromise": true, "objectGroup": o.group,
	})
	if documentGone(err) { // document.open, for one, ends a world under the same name
		o.mu.Lock()
		delete(o.tab.worlds, f.document())
		o.mu.Unlock()
	}
	return result, err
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
	r, err := o.invoke(ctx, f, true, helper, values)
	if err != nil {
		return err
	}
	if p := new(problem); len(r.Value) > 0 && r.Value[0] == '{' && json.Unmarshal(r.Value, p) == nil && p.Code != "" {
		return p
	}
	if result == nil {
		return nil
	}
	if err := json.Unmarshal(r.Value, result); err != nil {
		return fmt.Errorf("the value of %s: %w", helper, err)
	}
	return nil
}

// object runs a helper that returns an object, or null.
func (o *op) object(ctx context.Context, f *frame, helper string, values ...any) (*handle, error) {
	r, err := o.invoke(ctx, f, false, helper, values)
	if err != nil || r.ID == "" {
		return nil, err
	}
	return &handle{f, r.ID}, nil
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
	var resolved struct {
		Object remote `json:"object"`
	}
	err = f.target.Call(ctx, "DOM.resolveNode", args{"backendNodeId": backend, "executionContextId": w.contextID, "objectGroup": o.group}, &resolved)
	if _, refused := errors.AsType[*cdproto.Error](err); refused || err == nil && resolved.Object.ID == "" {
		return nil, errDocumentGone
	}
	return &handle{f, resolved.Object.ID}, err
}

// owner returns the iframe element that holds f.
func (o *op) owner(ctx context.Context, f *frame) (*handle, error) {
	var owner nodeInfo
	if err := f.parent.target.Call(ctx, "DOM.getFrameOwner", args{"frameId": f.ID}, &owner); err != nil {
		return nil, err
	}
	return o.node(ctx, f.parent, owner.Backend)
}

type nodeInfo struct {
	Backend     int64      `json:"backendNodeId"`
	FrameID     string     `json:"frameId"`
	ShadowType  string     `json:"shadowRootType"`
	ShadowRoots []nodeInfo `json:"shadowRoots"`
}

// describeNode takes the node's objectId or backendNodeId.
func describeNode(ctx context.Context, f *frame, which args) (nodeInfo, error) {
	var described struct {
		Node nodeInfo `json:"node"`
	}
	err := f.target.Call(ctx, "DOM.describeNode", which, &described)
	return described.Node, err
}

func (h *handle) describe(ctx context.Context) (nodeInfo, error) {
	return describeNode(ctx, h.frame, args{"objectId": h.id})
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
	if len(info.ShadowRoots) == 0 || info.ShadowRoots[0].ShadowType == "user-agent" {
		return nil, nil, nil
	}
	root, err := o.node(ctx, h.frame, info.ShadowRoots[0].Backend)
	return nil, root, err
}
