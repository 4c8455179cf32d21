package interact

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/browser/interact/outline"
	"slowlane/farm"
	"slowlane/internal/clip"
)

const (
	// dialogLifetime is how long a question waits for its answer before it is
	// dismissed. Its page is frozen meanwhile.
	dialogLifetime = 2 * time.Minute
	maxDialogs     = 5
)

// dialogs is the driver's memory of dialogs. It is guarded by Driver.mu.
type dialogs struct {
	unreported []farm.StepDialog // closed since the last reply
	dropped    int
	driving    bool    // steps are running
	armed      *answer // for the next dialog of this call
	justClosed bool    // the last dialog needed no answer, and only a dialog step can follow it
}

type answer struct {
	accept bool
	text   *string
}

type openDialog struct {
	farm.StepDialog
	defaultText string
	answered    bool
	expiry      *time.Timer
}

func (d *Driver) watchDialogs(t *tab) {
	on(d, t.Target, page.JavascriptDialogOpening, func(e page.EventJavascriptDialogOpening) {
		d.forgetDialog(t)
		dialog := &openDialog{defaultText: e.DefaultPrompt, StepDialog: farm.StepDialog{
			TabID: t.id, Type: string(e.Type), Message: outline.OneLine(e.Message, 300), State: "open", Default: clip.Bytes(e.DefaultPrompt, 2000),
		}}
		t.dialog = dialog
		leftToClient := !d.dialogs.driving && !t.Private && d.browser.RawClients.Load() > 0
		switch {
		case d.dialogs.armed != nil:
			d.answer(t, *d.dialogs.armed)
			d.dialogs.armed = nil
		case !leftToClient && (e.Type == page.DialogTypeAlert || e.Type == page.DialogTypeBeforeunload):
			d.answer(t, answer{accept: true})
			d.dialogs.justClosed = true
		default:
			for o, interrupt := range d.ops {
				if o.tab.sharesThread(t) {
					interrupt(dialog.err())
				}
			}
			d.expire(t, dialog, leftToClient)
		}
	})
	on(d, t.Target, page.JavascriptDialogClosed, func(e page.EventJavascriptDialogClosed) {
		if t.dialog != nil && !t.dialog.answered {
			d.record(t.dialog.StepDialog, e.Result)
		}
		d.forgetDialog(t)
	})
}

// expire dismisses a dialog that nobody answers. It needs mu.
func (d *Driver) expire(t *tab, dialog *openDialog, leftToClient bool) {
	dialog.expiry = time.AfterFunc(dialogLifetime, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		switch {
		case t.dialog != dialog || dialog.answered:
		case leftToClient && d.browser.RawClients.Load() > 0:
			dialog.expiry.Reset(dialogLifetime)
		default:
			d.answer(t, answer{})
		}
	})
}

// sharesThread reports whether a dialog in one tab may freeze the other: a
// popup can run in its opener's process.
func (t *tab) sharesThread(other *tab) bool {
	return t == other || t.OpenerID == other.ID || other.OpenerID == t.ID || t.OpenerID != "" && t.OpenerID == other.OpenerID
}

func (o *openDialog) err() error {
	return failure(farm.CodeDialogOpen, "the %s dialog %q is open in tab %d", o.Type, o.Message, o.TabID).
		WithHint(`Answer it with {"action": "dialog", "value": "accept"}, or "dismiss".`)
}

// answer needs mu and an open dialog.
func (d *Driver) answer(t *tab, a answer) {
	t.dialog.answered = true
	d.record(t.dialog.StepDialog, a.accept)
	chrome.SendDialogAnswer(t, page.HandleJavaScriptDialogParams{Accept: a.accept, PromptText: *cmp.Or(a.text, &t.dialog.defaultText)})
}

// record needs mu.
func (d *Driver) record(dialog farm.StepDialog, accepted bool) {
	dialog.State = "dismissed"
	if accepted {
		dialog.State = "accepted"
	}
	if len(d.dialogs.unreported) == maxDialogs {
		d.dialogs.dropped++
		return
	}
	d.dialogs.unreported = append(d.dialogs.unreported, dialog)
}

// forgetDialog needs mu.
func (d *Driver) forgetDialog(t *tab) {
	if t.dialog != nil && t.dialog.expiry != nil {
		t.dialog.expiry.Stop()
	}
	t.dialog = nil
}

// asking returns the tab whose unanswered dialog freezes t, or nil. It needs mu.
func (d *Driver) asking(t *tab) *tab {
	for _, other := range append([]*tab{t}, d.tabs...) {
		if other.dialog != nil && !other.dialog.answered && t.sharesThread(other) {
			return other
		}
	}
	return nil
}

func (d *Driver) dialogError(t *tab) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if asking := d.asking(t); asking != nil {
		return asking.dialog.err()
	}
	return nil
}

// takeDialogs returns the dialogs that closed since the last reply, those that
// are open, and how many more there were.
func (d *Driver) takeDialogs() (list []farm.StepDialog, dropped int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	list, dropped = d.dialogs.unreported, d.dialogs.dropped
	d.dialogs.unreported, d.dialogs.dropped = nil, 0
	for _, t := range d.tabs {
		if t.dialog != nil && !t.dialog.answered && len(list) <= maxDialogs {
			list = append(list, t.dialog.StepDialog)
		}
	}
	return list, dropped
}

// parseAnswer reads "accept", "dismiss", or the text for a prompt, which may
// follow "accept:".
func parseAnswer(value string) answer {
	if word := strings.ToLower(value); slices.Contains([]string{"", "accept", "true", "dismiss", "false"}, word) {
		return answer{accept: word != "dismiss" && word != "false"}
	}
	text := strings.TrimPrefix(value, "accept:")
	return answer{accept: true, text: &text}
}

// answerDialog answers the open dialog. Without one, it keeps the answer for
// the steps that follow, or waits for a dialog if none do.
func (s *step) answerDialog(ctx context.Context) error {
	a := parseAnswer(string(s.Value))
	s.mu.Lock()
	asking := s.asking(s.tab)
	var err error
	switch {
	case asking != nil && a.text != nil && asking.dialog.Type != "prompt":
		err = failure(farm.CodeInvalidRequest, "a %s dialog takes no text", asking.dialog.Type).WithHint("Use accept or dismiss.")
	case asking != nil:
		s.answer(asking, a)
	case !s.afterAlert:
		s.dialogs.armed = &a
	}
	s.mu.Unlock()
	s.act()
	if err != nil || !s.last {
		return err
	}
	used, err := s.await(ctx, s.patience, func() bool { return s.dialogs.armed == nil })
	if err == nil && !used {
		return failure(farm.CodeNoDialog, "no dialog is open").WithHint("Put this step right before or after the one that raises the dialog.")
	}
	return err
}
