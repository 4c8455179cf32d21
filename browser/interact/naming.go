package interact

import (
	"context"
	_ "embed"
	"slices"

	"slowlane/browser/interact/outline"
	"slowlane/farm"
)

//go:embed naming.js
var namingScript string

// The values of Touched.Kind. Any other element has none.
const (
	KindField  = "field"
	KindSelect = "select"
	// KindSurface is an element in which the place matters, such as a canvas.
	KindSurface = "surface"
	kindFrame   = "frame"
)

// Touched is an element that a person has pressed, or types into.
type Touched struct {
	// Target finds it in another load of the page. It is "" if nothing would.
	Target    string
	Kind      string
	Multiline bool
	// At is the point that was asked about, from its corner.
	At farm.Point
}

// Touched names the element at a point of the screen, or for nil that which has the focus.
func (d *Driver) Touched(ctx context.Context, tabID int, at *farm.Point) (t Touched, err error) {
	err = d.look(ctx, tabID, func(ctx context.Context, o *op) error {
		f, err := o.top(ctx)
		for err == nil && f != nil {
			var h *handle
			var about struct {
				Touched
				CSS     string
				ByPlace bool
				Corner  farm.Point
			}
			if h, err = o.object(ctx, f, "touched", at); err != nil || h == nil {
				break
			} else if err = o.call(ctx, f, &about, "naming", h); err != nil {
				break
			}
			if t = about.Touched; at != nil {
				t.At = farm.Point{X: at.X - about.Corner.X, Y: at.Y - about.Corner.Y}
				at = new(t.At)
			}
			if about.Kind != kindFrame {
				t.Target = o.targetOf(ctx, h, about.CSS, about.ByPlace && t.Kind == "") // Reading names at each key would slow the typing.
				break
			}
			f, _, err = o.inside(ctx, h)
		}
		return err
	})
	return t, err
}

// targetOf prefers a role and a name to a selector that goes by place, which the next deploy would break.
func (o *op) targetOf(ctx context.Context, h *handle, css string, byPlace bool) string {
	if info, err := h.describe(ctx); err == nil && byPlace {
		if c, err := o.capture(ctx, nil, nil); err == nil {
			node := outline.Node{Document: h.frame.document(), Backend: info.Backend}
			i := slices.IndexFunc(c.lines, func(l outline.Line) bool { return l.Node == node && l.TakesPointer() })
			if i >= 0 && c.lines[i].Name != "" && len(c.lines[i].Name) <= 100 && len(c.lines.Named(c.lines[i].Role, c.lines[i].Name)) == 1 {
				return c.lines[i].Label(100)
			}
		}
	}
	if found, err := o.resolve(ctx, css); err != nil || found.frame.ID != h.frame.ID {
		return ""
	}
	return css
}

// Entered reads what a field holds. That of a password is not read, and secret is set.
func (d *Driver) Entered(ctx context.Context, tabID int, target string) (value string, secret bool, err error) {
	err = d.look(ctx, tabID, func(ctx context.Context, o *op) error {
		h, err := o.resolve(ctx, target)
		if err != nil {
			return err
		}
		_, about, err := o.locate(ctx, h)
		if secret = about.Secret; err != nil || secret {
			return err
		}
		return o.call(ctx, h.frame, &value, "entered", h)
	})
	return value, secret, err
}
