package interact

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

// fill replaces a field's text, as pasting over it would.
func (s *step) fill(ctx context.Context) error {
	var begun struct{ Type bool }
	err := s.edit(ctx, &begun, "beginFill")
	if err != nil || !begun.Type {
		return err
	}
	if s.Value == "" {
		del, _ := namedKey("Delete")
		return send(ctx, s.tab, input.DispatchKeyEvent, chord{del}.events()...)
	}
	return send(ctx, s.tab, input.InsertText, input.InsertTextParams{Text: string(s.Value)})
}

// keys types text or presses chords, in the target or wherever the focus is.
func (s *step) keys(ctx context.Context) (err error) {
	if s.Target != "" {
		err = s.on(ctx, func(h *handle, _ int) error { return s.call(ctx, h.frame, nil, "focus", h) })
	} else {
		err = s.retry(ctx, "the focused element", func(int) error {
			h, err := s.focused(ctx)
			s.startLap(ctx, h)
			return errors.Join(err, s.logTarget(ctx, h))
		})
	}
	if err != nil {
		return err
	}
	var chords []chord
	if s.Action == farm.ActionPress {
		chords, _ = parseChords(string(s.Value))
	} else {
		for _, r := range s.Value {
			if r != '\r' { // CRLF is one Enter
				chords = append(chords, chord{keyForRune(r)})
			}
		}
	}
	for i, c := range chords {
		s.act()
		s.acted = i == len(chords)-1
		if k := c[0]; len(c) == 1 && k.code == "" {
			err = send(ctx, s.tab, input.InsertText, input.InsertTextParams{Text: k.text})
		} else {
			err = send(ctx, s.tab, input.DispatchKeyEvent, c.events()...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// focused follows the focus down through frames and shadow roots.
func (o *op) focused(ctx context.Context) (h *handle, err error) {
	f, err := o.top(ctx)
	for root := (*handle)(nil); err == nil && (f != nil || root != nil); {
		if root != nil {
			f = root.frame
		}
		var inner *handle
		if inner, err = o.object(ctx, f, "focused", root); inner == nil {
			break
		}
		h = inner
		f, root, err = o.inside(ctx, h)
	}
	return h, err
}

// maxUploaded bounds all the uploads of a lease. Chrome reads a file when the
// page does, so none can be removed sooner.
const maxUploaded = 256 << 20

// upload gives files to a file input, or to the chooser that a click on the target opens.
func (s *step) upload(ctx context.Context) error {
	var field dom.SetFileInputFilesParams
	var target *chrome.Target
	err := s.on(ctx, func(h *handle, attempt int) error {
		var direct bool
		target = h.frame.target
		if err := s.call(ctx, h.frame, &direct, "takesFiles", h, len(s.Files)); err != nil || direct {
			field.ObjectID = h.object.ID
			return err
		}
		place, err := s.aim(ctx, h, nil, true, attempt)
		field.ObjectID = ""
		if err == nil {
			field.BackendNodeID, err = s.openChooser(ctx, target, place)
		}
		return err
	})
	if err == nil {
		field.Files, err = s.writeFiles()
	}
	if err != nil {
		return err
	}
	s.act()
	return chrome.Do(ctx, target, dom.SetFileInputFiles, field)
}

// openChooser clicks at a spot, and returns the file input whose chooser that opens.
func (s *step) openChooser(ctx context.Context, target *chrome.Target, place spot) (cdp.BackendNodeID, error) {
	opened, unsubscribe := target.Subscribe(page.FileChooserOpened.Method)
	defer unsubscribe()
	target.Send(page.CommandEnable, nil)
	defer chrome.Send(target, page.SetInterceptFileChooserDialog, page.SetInterceptFileChooserDialogParams{Enabled: false})
	if err := chrome.Do(ctx, target, page.SetInterceptFileChooserDialog, page.SetInterceptFileChooserDialogParams{Enabled: true}); err != nil {
		return 0, err
	}
	err := s.tapAt(ctx, place, 1)
	s.acted, s.tookInput = false, time.Time{}
	if err != nil {
		return 0, err
	}
	var chooser page.EventFileChooserOpened
	select {
	case event := <-opened:
		err = jsonv2.Unmarshal(event, &chooser)
	case <-time.After(max(time.Until(s.patience), s.pace.churn)):
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	switch {
	case err != nil:
		return 0, err
	case chooser.BackendNodeID == 0:
		return 0, failure(farm.CodeWrongElement, "%s is no file input, and clicking it opened none", s.entry.Element).
			WithHint("Give the file input, or the button that opens it.")
	case chooser.Mode == page.FileChooserOpenedModeSelectSingle && len(s.Files) > 1:
		return 0, failure(farm.CodeWrongElement, "%s takes one file", s.entry.Element).WithHint("Upload one at a time.")
	}
	return chooser.BackendNodeID, nil
}

func (s *step) writeFiles() ([]string, error) {
	var paths []string
	for _, f := range s.Files {
		if f.ArtifactID != "" {
			return nil, errors.New("an artifact reached the browser without its content")
		}
		content := append([]byte(f.Text), f.Base64...)
		// Each file counts as a block at least, so that empty ones are bounded too.
		size := max(len(content), 4096)
		if s.uploaded+size > maxUploaded {
			return nil, failure(farm.CodeUploadLimit, "the session's uploads would pass %d MiB", maxUploaded>>20).WithHint("Open a new session.")
		}
		dir, err := os.MkdirTemp(s.opts.Dir, "upload")
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, f.Name), content, 0o600)
		}
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, failure(farm.CodeUploadFailed, "the file %q could not be kept: %v", f.Name, pathErr.Err).WithHint("Check the worker's disk.")
		}
		s.uploaded += size
		paths, s.entry.Files = append(paths, filepath.Join(dir, f.Name)), append(s.entry.Files, f.Name)
	}
	return paths, nil
}
