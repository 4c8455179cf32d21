package interact

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/page"

	"slowlane/browser/interact/outline"
	"slowlane/farm"
	"slowlane/internal/clip"
	"slowlane/internal/wait"
)

// What a reply holds unless max_chars asks for more, in bytes.
const (
	replyChars = 12_000
	viewChars  = 3500 // of a new page
	diffChars  = 4500 // of changes or matches
	replyWidth = 300  // of one line's text
	maxListed  = 5    // errors, new tabs and downloads, each
)

// report fills in what the steps changed.
func (r *run) report(ctx context.Context, mark uint64) {
	reply := &r.reply
	more := func(n int, what string) {
		if n > 0 {
			reply.Notes = append(reply.Notes, fmt.Sprintf("… %d more %s", n, what))
		}
	}
	if r.unsettled {
		reply.Notes = append(reply.Notes, "the page is still loading")
	}
	more(r.reportTabs(ctx), "new tabs; observe tabs")

	var show func(budget int) string
	if t, err := r.tab(0); err == nil {
		reply.TabID, reply.URL = t.id, t.URL()
		_, reply.Title = t.Where(ctx)
		if r.request.Snapshot != "none" && r.blocked(t) == nil {
			if show, err = r.describe(ctx, t); err != nil && !farm.HasCode(err, farm.CodeDialogOpen) {
				reply.Notes = append(reply.Notes, "no snapshot: "+farm.AsError(err).Message)
			}
		}
		seen := fmt.Sprint(t.id, reply.URL)
		r.mu.Lock()
		reply.Navigated, r.lastSeen = seen != r.lastSeen, seen
		r.mu.Unlock()
		reply.URL, reply.Title = clip.Bytes(reply.URL, 1000), outline.OneLine(reply.Title, 150)
	} else {
		reply.Notes = append(reply.Notes, "no tab is open")
	}

	var dropped int
	reply.Dialogs, dropped = r.takeDialogs()
	more(dropped, "dialogs")
	if r.opts.Events != nil {
		errs, downloads := r.awaitDownloads(ctx, mark)
		errs = slices.Compact(errs)
		for _, e := range errs[:min(len(errs), maxListed)] {
			reply.Errors = append(reply.Errors, outline.OneLine(e, 200))
		}
		reply.Downloads = downloads[:min(len(downloads), maxListed)]
		more(len(errs)-maxListed, "errors; observe errors")
		more(len(downloads)-maxListed, "downloads; observe downloads")
	}
	if show == nil {
		return
	}
	size := func() int {
		data, _ := json.Marshal(reply)
		return len(data)
	}
	// The margin is for the closing lines; JSON's escapes may need more.
	for budget := r.chars() - size() - 300; ; budget = min(budget*3/4, len(reply.Snapshot)) {
		reply.Snapshot = show(budget)
		if size() <= r.chars() || budget <= 0 {
			return
		}
	}
}

// awaitDownloads returns the events since mark, once the downloads among them
// have ended or have had as long as any request gets.
func (r *run) awaitDownloads(ctx context.Context, mark uint64) (errs []string, downloads []farm.StepDownload) {
	for start := time.Now(); ; {
		errs, downloads = r.opts.Events.Since(mark)
		running := slices.ContainsFunc(downloads, func(d farm.StepDownload) bool { return d.State == "in_progress" })
		if !running || r.current == nil || time.Since(start) > r.paceOf(r.current).settle || !wait.Sleep(ctx, 20*time.Millisecond) {
			return errs, downloads
		}
	}
}

// reportTabs lists the tabs that pages opened, and returns how many more there are.
func (r *run) reportTabs(ctx context.Context) (more int) {
	r.mu.Lock()
	opened := slices.DeleteFunc(slices.Clone(r.tabs), func(t *tab) bool { return slices.Contains(r.known, t) })
	r.mu.Unlock()
	start := time.Now()
	for _, t := range opened[:min(len(opened), maxListed)] {
		// A tab has no URL until its first document commits.
		for t.URL() == "" && time.Since(start) < r.paceOf(t).settle && wait.Sleep(ctx, 10*time.Millisecond) {
			continue
		}
		r.reply.NewTabs = append(r.reply.NewTabs, farm.StepTab{TabID: t.id, URL: clip.Bytes(t.URL(), 200)})
	}
	return len(opened) - maxListed
}

// describe captures the tab, and returns a function that writes what the
// request wants to see of it.
func (r *run) describe(ctx context.Context, t *tab) (show func(budget int) string, err error) {
	limit, err := r.snapshotLimit(ctx, t)
	if err != nil {
		return nil, err
	}
	err = r.do(ctx, t, limit, func(ctx context.Context, o *op) error {
		if err := r.blocked(t); err != nil {
			return err
		}
		c, err := o.capture(ctx, nil, outline.Terms(r.request.Query))
		if err != nil {
			return err
		}
		r.reply.URL, r.reply.Title = c.url, c.Title
		old := o.remember(c)
		show = func(budget int) string {
			text := r.choose(o, c, old, budget)
			if c.partial && text != "" {
				text += "\n" + partialNote
			}
			return text
		}
		return nil
	})
	return show, err
}

// snapshotLimit says how long the reply's snapshot may take. It fails if the page has not answered in the last step's time.
func (r *run) snapshotLimit(ctx context.Context, t *tab) (time.Duration, error) {
	p := r.paceOf(t)
	if r.frozen && t == r.current {
		return 0, failure(farm.CodeTimeout, "the page is still busy")
	}
	if r.answerBy.IsZero() {
		return p.look, nil
	}
	err := r.do(ctx, t, max(time.Until(r.answerBy), p.probe), func(ctx context.Context, _ *op) error {
		return t.Call(ctx, page.CommandGetFrameTree, nil, nil)
	})
	return min(p.limitFor(time.Until(r.answerBy)), p.look), err
}

// choose writes the matches of the query, a view of a new page, or the changes.
func (r *run) choose(o *op, c, old *capture, budget int) (text string) {
	format := func(usual int) outline.Format {
		if r.request.MaxChars > 0 {
			return o.format(budget, max(replyWidth, budget/10))
		}
		return o.format(min(budget, usual), replyWidth)
	}
	if len(outline.Terms(r.request.Query)) > 0 {
		// Without a match, the agent's next question is what is there instead.
		var found bool
		if text, found = c.lines.Find(r.request.Query, format(diffChars)); found {
			return text
		}
	}
	isNew := old == nil || old.document != c.document
	// A scroll, or a jump within the page, is made to see what is there.
	moved := !isNew && old.Scroll != c.Scroll && (r.scrolled || old.url != c.url && len(old.lines) == len(c.lines))
	if isNew || moved || r.request.Snapshot == "page" {
		return strings.TrimSpace(text + "\n" + c.lines.View(format(viewChars)))
	}
	return strings.TrimSpace(text + "\n" + c.lines.Diff(old.lines, format(diffChars)))
}
