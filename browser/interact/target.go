package interact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/target"

	"slowlane/browser/chrome"
	"slowlane/browser/interact/outline"
	"slowlane/farm"
	"slowlane/internal/wait"
)

// maxRefs bounds the refs that are remembered. Older ones are stale.
const maxRefs = 100_000

// refTable binds refs to nodes. A number is never given out twice.
type refTable struct {
	mu      sync.Mutex
	last    int
	numbers map[outline.Node]int
	bound   map[int]boundRef
}

type boundRef struct {
	node  outline.Node
	tabID int
}

func (r *refTable) of(tabID int, node outline.Node) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.numbers == nil {
		r.numbers, r.bound = map[outline.Node]int{}, map[int]boundRef{}
	}
	if r.numbers[node] == 0 {
		r.last++
		r.numbers[node], r.bound[r.last] = r.last, boundRef{node, tabID}
		delete(r.numbers, r.bound[r.last-maxRefs].node)
		delete(r.bound, r.last-maxRefs)
	}
	return "e" + strconv.Itoa(r.numbers[node])
}

func (r *refTable) lookup(number int) (ref boundRef, issued bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bound[number], number >= 1 && number <= r.last
}

// parseRef reads "e12", also as a snapshot spells it.
func parseRef(target string) (number int, ok bool) {
	digits, ok := strings.CutPrefix(strings.TrimPrefix(strings.Trim(target, "[]"), "ref="), "e")
	n, err := strconv.ParseUint(digits, 10, 31)
	return int(n), ok && err == nil
}

// parseNamed reads a role and a name, such as `button "Save"`, which no CSS selector looks like.
func parseNamed(target string) (role, name string, ok bool) {
	role, quoted, _ := strings.Cut(target, " ")
	name, err := strconv.Unquote(quoted)
	return role, name, err == nil && quoted[0] == '"' && strings.Trim(role, "abcdefghijklmnopqrstuvwxyz") == ""
}

var errStale = &problem{Code: farm.CodeStaleRef, Message: "is no longer in the page"}

// resolve finds the one element that a target names now.
func (o *op) resolve(ctx context.Context, target string) (*handle, error) {
	target = strings.TrimSpace(target)
	frames, err := o.frames(ctx)
	if err != nil {
		return nil, err
	}
	if number, ok := parseRef(target); ok {
		ref, issued := o.refs.lookup(number)
		if !issued {
			return nil, &problem{Code: farm.CodeStaleRef, Message: "was in no snapshot of this session"}
		}
		if _, err := o.Driver.tab(ref.tabID); err == nil && ref.tabID != 0 && ref.tabID != o.tab.id {
			return nil, &problem{Code: farm.CodeWrongTab, Message: fmt.Sprintf("is in tab %d, not in tab %d", ref.tabID, o.tab.id)}
		}
		return o.resolveNode(ctx, frames, ref.node)
	}
	if role, name, ok := parseNamed(target); ok {
		return o.resolveNamed(ctx, frames, role, name)
	}
	return o.resolveSelector(ctx, frames, target)
}

func (o *op) resolveNode(ctx context.Context, frames []*frame, node outline.Node) (*handle, error) {
	i := slices.IndexFunc(frames, func(f *frame) bool { return f.document() == node.Document })
	if i < 0 {
		id, _, _ := strings.Cut(node.Document, "/")
		if t := o.browser.Target(target.ID(id)); t != nil && !t.Crashed() && frameByID(frames, cdp.FrameID(id)) == nil {
			return nil, &problem{Code: farm.CodeTimeout, Message: "is in a frame that does not answer", Retry: true}
		}
		return nil, errStale
	}
	var connected bool
	h, err := o.node(ctx, frames[i], node.Backend)
	if err == nil {
		err = o.call(ctx, h.frame, &connected, "connected", h)
	}
	if documentGone(err) || err == nil && !connected {
		return nil, errStale
	}
	return h, err
}

// maxCandidates bounds the matches that an ambiguous target's error offers.
const maxCandidates = 5

var errNoMatch = &problem{Code: farm.CodeNoMatch, Message: "matches nothing", Retry: true}

func ambiguous(count int, candidates []string) error {
	return &problem{Code: farm.CodeAmbiguousTarget, Message: fmt.Sprintf("matches %d elements: %s", count, strings.Join(candidates, ", "))}
}

func (o *op) resolveNamed(ctx context.Context, frames []*frame, role, name string) (*handle, error) {
	c, err := o.capture(ctx, nil, []string{strings.ToLower(name)})
	if err != nil {
		return nil, err
	}
	switch lines := c.lines.Named(role, name); len(lines) {
	case 0:
		return nil, errNoMatch
	case 1:
		return o.resolveNode(ctx, frames, lines[0].Node)
	default:
		var refs []string
		for _, l := range lines[:min(len(lines), maxCandidates)] {
			refs = append(refs, "[ref="+o.refs.of(o.tab.id, l.Node)+"]")
		}
		return nil, ambiguous(len(lines), refs)
	}
}

// resolveSelector looks in the top document, and in frames if it has no match.
func (o *op) resolveSelector(ctx context.Context, frames []*frame, css string) (*handle, error) {
	var found []*handle
	total := 0
	for _, f := range frames {
		some, count, err := o.list(ctx, f, maxCandidates-len(found), "query", css)
		if err != nil && f.parent == nil {
			return nil, err
		}
		if found, total = append(found, some...), total+count; total > 0 && f.parent == nil {
			break
		}
	}
	switch total {
	case 0:
		return nil, errNoMatch
	case 1:
		return found[0], nil
	}
	candidates := make([]string, len(found))
	for i, h := range found {
		ref, err := o.refOf(ctx, h)
		if err := errors.Join(err, o.call(ctx, h.frame, &candidates[i], "describe", h)); err != nil {
			return nil, err
		}
		candidates[i] += " [ref=" + ref + "]"
	}
	return nil, ambiguous(total, candidates)
}

func (o *op) refOf(ctx context.Context, h *handle) (string, error) {
	info, err := h.describe(ctx)
	if err != nil {
		return "", err
	}
	return o.refs.of(o.tab.id, outline.Node{Document: h.frame.document(), Backend: info.Backend}), nil
}

// with calls try with the target's element, again and again while it is not
// there or not ready. try must change nothing before it can no longer fail so.
func (o *op) with(ctx context.Context, target string, try func(h *handle, attempt int) error) error {
	_, isRef := parseRef(strings.TrimSpace(target))
	return o.retry(ctx, target, func(attempt int) error {
		h, err := o.resolve(ctx, target)
		if err == nil {
			err = try(h, attempt)
		}
		// A selector may match the element that takes a removed one's place.
		if p, ok := errors.AsType[*problem](err); ok && p.Code == errStale.Code && !isRef {
			return errNoMatch
		}
		return err
	})
}

// retry calls try until its problem is not one that time may solve, or
// patience ends. subject is what the problem's message is about.
func (o *op) retry(ctx context.Context, subject string, try func(attempt int) error) error {
	start := time.Now()
	for attempt := 0; ; attempt++ {
		err := try(attempt)
		p, isProblem := errors.AsType[*problem](err)
		frameGone := errors.Is(err, chrome.ErrDetached) && o.browser.Target(o.tab.ID) != nil
		again := isProblem && p.Retry || documentGone(err) || frameGone
		// Three attempts try every way of scrolling, however slow the machine.
		if again && (attempt < 2 || time.Now().Before(o.patience)) {
			if !wait.Sleep(ctx, min(time.Duration(attempt)*20*time.Millisecond, 200*time.Millisecond)) {
				return context.Cause(ctx)
			}
			continue
		}
		if !isProblem {
			return err
		}
		message := outline.OneLine(subject, 200) + " " + outline.OneLine(p.Message, 800)
		if again {
			message += fmt.Sprintf(" (waited %v)", rounded(time.Since(start)))
		}
		return failure(p.Code, "%s", message).WithHint("%s", hintFor(p.Code))
	}
}

func hintFor(code string) string {
	return cmp.Or(map[string]string{
		farm.CodeStaleRef:        "Use a ref from a new snapshot.",
		farm.CodeWrongTab:        "Give that tab as tab_id.",
		farm.CodeNoMatch:         "Find the element with query and use its ref, or raise timeout_ms.",
		farm.CodeAmbiguousTarget: "Use the ref of the one you mean.",
		farm.CodeInvalidSelector: `Give a ref such as e12, a role and name such as button "Save", or a CSS selector.`,
		farm.CodeCovered:         "Close or move what covers it first.",
		farm.CodeMissed:          "Look at what the page shows now, and try again.",
		farm.CodeOutOfBounds:     "Give CSS pixels from the target's top left corner.",
		farm.CodeWrongElement:    "Use another target or action.",
		farm.CodeNoOption:        "Give an option's label or value.",
	}[code], "Do what the page needs first, or raise timeout_ms.")
}
