package interact

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"slowlane/browser/interact/outline"
	"slowlane/farm"
	"slowlane/internal/clip"
)

// Limits of the action log. The oldest entries make room.
const (
	maxLogEntries = 2000
	maxLogBytes   = 8 << 20
	maxShownValue = 500
)

const mask = "********"

type logEntry struct {
	farm.Action
	// inSecretField is set when the step's element hides what is typed into it.
	inSecretField bool
}

// secret reports whether the entry's value is, or may be, part of a password.
func (e logEntry) secret() bool {
	switch e.Action.Action {
	case farm.ActionFill, farm.ActionType:
		// Where the element was not found, nobody can tell what the text was for.
		return e.inSecretField || e.Locator == nil
	case farm.ActionPress:
		chords, _ := parseChords(e.Value)
		return e.inSecretField && slices.ContainsFunc(chords, func(c chord) bool { return len([]rune(c[len(c)-1].name)) == 1 })
	}
	return false
}

type actionLog struct {
	mu      sync.Mutex
	entries []logEntry
	bytes   int
	dropped int
	// underway is the step that has begun and has no entry yet, or nil.
	underway *farm.Action
}

func (l *actionLog) begin(a farm.Action) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.underway = &a
}

func (l *actionLog) add(e logEntry, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.underway = nil
	if err != nil {
		e.Error = farm.AsError(err).Code
	}
	e.Seq, e.URL = l.dropped+len(l.entries)+1, clip.Bytes(e.URL, farm.MaxURL)
	l.entries, l.bytes = append(l.entries, e), l.bytes+len(e.Value)+len(e.URL)
	for len(l.entries) > maxLogEntries || l.bytes > maxLogBytes {
		l.bytes -= len(l.entries[0].Value) + len(l.entries[0].URL)
		l.entries[0] = logEntry{}
		l.entries, l.dropped = l.entries[1:], l.dropped+1
	}
}

// Actions returns the log as it may be shown, and how many older entries were
// dropped. Passwords are masked, also where they turn up in a URL or a script.
func (d *Driver) Actions() (log []farm.Action, dropped int) {
	d.log.mu.Lock()
	defer d.log.mu.Unlock()
	hide := func(s string) string { return clip.Bytes(d.browser.Secrets.Text(s), maxShownValue) }
	log = make([]farm.Action, len(d.log.entries))
	for i, e := range d.log.entries {
		log[i] = e.Action
		if e.secret() {
			log[i].Value = mask
		}
		log[i].Value, log[i].URL = hide(log[i].Value), hide(e.URL)
	}
	return log, d.log.dropped
}

// Unmasked returns the log with its values whole, to replay and never to show.
func (d *Driver) Unmasked() (log []farm.Action, dropped int) {
	d.log.mu.Lock()
	defer d.log.mu.Unlock()
	for _, e := range d.log.entries {
		log = append(log, e.Action)
	}
	return log, d.log.dropped
}

// StepsSoFar is Unmasked with the step that is under way. A step that ends meanwhile is there twice.
func (d *Driver) StepsSoFar() []farm.Action {
	d.log.mu.Lock()
	underway := d.log.underway
	d.log.mu.Unlock()
	log, _ := d.Unmasked()
	if underway != nil {
		log = append(log, *underway)
		log[len(log)-1].Took = time.Since(underway.Time)
	}
	return log
}

// located is what page.js says of an element.
type located struct {
	Hops   farm.Locator
	Label  string
	Secret bool
}

func (s *step) logTarget(ctx context.Context, h *handle) error {
	if h == nil {
		return nil
	}
	locator, about, err := s.locate(ctx, h)
	if err == nil {
		s.entry.Locator, s.entry.Element, s.entry.inSecretField = locator, outline.OneLine(about.Label, 200), about.Secret
	}
	if about.Secret && (s.Action == farm.ActionFill || s.Action == farm.ActionType) {
		s.browser.Secrets.Learn(strings.TrimRight(string(s.Value), "\r\n"))
	}
	return err
}

// locate returns the way to an element from the top document.
func (o *op) locate(ctx context.Context, h *handle) (farm.Locator, located, error) {
	var about located
	if err := o.call(ctx, h.frame, &about, "locate", h); err != nil || h.frame.parent == nil {
		return about.Hops, about, err
	}
	owner, err := o.owner(ctx, h.frame)
	if err != nil {
		return nil, about, err
	}
	outer, _, err := o.locate(ctx, owner)
	return append(outer, about.Hops...), about, err
}

// FindWithin returns a ref to the element that a locator from the action log names in this tab, which may hold
// another copy of the page. It fails rather than choose between look-alikes, and waits for the element as a step
// would: patience is the step's timeout_ms, where 0 is the usual one.
func (d *Driver) FindWithin(ctx context.Context, tabID int, locator farm.Locator, patience time.Duration) (ref string, err error) {
	if len(locator) == 0 {
		return "", farm.Invalid("the locator is empty").WithHint("Take it from the action log.")
	}
	t, err := d.tab(tabID)
	if err != nil {
		return "", err
	}
	err = d.do(ctx, t, patience+d.paceOf(t).look, func(ctx context.Context, o *op) error {
		if err := d.blocked(t); err != nil {
			return err
		}
		if patience != 0 {
			o.patience = time.Now().Add(patience)
		}
		last := locator[len(locator)-1]
		return o.retry(ctx, fmt.Sprintf("%s %q", last.CSS, last.Text), func(int) error {
			h, err := o.follow(ctx, locator)
			if err == nil {
				ref, err = o.refOf(ctx, h)
			}
			return err
		})
	})
	return ref, err
}

func (o *op) follow(ctx context.Context, locator farm.Locator) (*handle, error) {
	f, err := o.top(ctx)
	var root *handle
	for i := 0; err == nil; i++ {
		if root != nil {
			f = root.frame
		} else if f == nil {
			return nil, errNoMatch
		}
		var found []*handle
		var count int
		switch found, count, err = o.list(ctx, f, 1, "follow", root, locator[i]); {
		case err != nil:
		case count == 0:
			err = errNoMatch
		case count > 1:
			err = &problem{Code: farm.CodeAmbiguousTarget, Message: fmt.Sprintf("matches %d elements", count), Retry: true}
		case i == len(locator)-1:
			return found[0], nil
		default:
			f, root, err = o.inside(ctx, found[0])
		}
	}
	return nil, err
}
