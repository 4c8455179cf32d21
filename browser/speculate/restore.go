package speculate

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	cdppage "github.com/chromedp/cdproto/page"

	"slowlane/browser/interact/outline"
	"slowlane/browser/speculate/gate"
	"slowlane/farm"
)

const (
	// restorePasses bounds how often form values are entered as the page reacts.
	restorePasses = 3
	restoreWithin = time.Minute
	maxQuoted     = 3
)

// restored is how a load of the boundary turned out.
type restored struct {
	differences []string
	entered     bool // form values were entered
}

// pass is what boundary.js says after one pass.
type pass struct {
	Changed         int
	Scrolled, Short bool
	Missed, Lines   []string
	URL             string
}

// admit readies g for the load of the boundary. An address that plainly acts may be a page that asks first,
// so it must load, but the server is spared where the snapshot can answer.
func (b *boundary) admit(g *gate.Gate, fromSnapshot bool) {
	if fromSnapshot && b.body != nil {
		g.AnswerOnce(b.document, b.body)
	}
	g.PassOnce(b.url)
}

// load brings p, a blank tab that has the storage already, to the boundary.
// Without secrets, passwords stay empty.
func (b *boundary) load(ctx context.Context, p page, secrets bool) (r restored, err error) {
	if b.url == blank {
		return r, nil
	}
	open := farm.Step{Action: farm.ActionNavigate, Value: farm.StepValue(b.url)}
	for range 3 {
		reply, err := p.runUntimed(ctx, open)
		if err != nil {
			return r, err
		}
		if reply.Code != "" {
			return r, farm.Errorf(farm.StepFailed, farm.CodeBoundaryFailed, "the forked page did not load again: %s", reply.Message).WithHint("%s", reply.Hint)
		}
		if !farm.HasCode(p.driver.Blocked(p.tabID), farm.CodeDialogOpen) {
			break
		}
		open = farm.Step{Action: farm.ActionDialog, Value: "dismiss"}
		r.differences = []string{"the page asked a question as it loaded, which was dismissed"}
	}
	tab, err := p.driver.Tab(p.tabID)
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(ctx, restoreWithin)
	defer cancel()
	var last pass
	for i := 0; ; i++ {
		if err := p.driver.Blocked(p.tabID); err != nil {
			return r, err
		}
		options := map[string]any{"entered": b.entered, "secrets": secrets, "write": i < restorePasses}
		if err := callBoundary(ctx, tab, "restore", options, &last); err != nil {
			return r, fmt.Errorf("restoring the form values: %w", err)
		}
		if last.Changed == 0 && !last.Scrolled {
			break
		}
		r.entered = r.entered || last.Changed > 0
		if err := p.driver.Settle(ctx, p.tabID); err != nil {
			return r, err
		}
	}
	tab.Send(cdppage.CommandResetNavigationHistory, nil) // or back would lead to the blank page
	r.differences = append(r.differences, b.compare(last, b.lost(p))...)
	return r, nil
}

// lost lists what the restored page asked for in vain, unlike the one that was forked.
func (b *boundary) lost(p page) (lost []string) {
	requests, _ := p.observer.Network().Requests()
	for _, q := range requests {
		own := q.TabID == p.tabID && reads(q) && strings.HasPrefix(q.URL, "http")
		if own && q.Failure != "" && !q.Canceled && !strings.Contains(q.Failure, blockedByGate) && !slices.Contains(b.failed, q.URL) {
			address, _, _ := strings.Cut(q.URL, "?")
			lost = append(lost, path.Base(address)+" "+q.Failure)
		}
	}
	return lost
}

// compare says how a restored page differs from the one that was forked.
func (b *boundary) compare(now pass, lost []string) (differences []string) {
	add := func(what string, list []string) {
		if len(list) == 0 {
			return
		}
		quoted := make([]string, min(len(list), maxQuoted))
		for i := range quoted {
			quoted[i] = strconv.Quote(outline.OneLine(list[i], 80))
		}
		if len(list) > maxQuoted {
			quoted = append(quoted, fmt.Sprintf("and %d more", len(list)-maxQuoted))
		}
		differences = append(differences, what+": "+strings.Join(quoted, ", "))
	}
	if now.URL != b.url {
		differences = append(differences, "it is at "+outline.OneLine(now.URL, 300))
	}
	add("requests failed", lost)
	add("text is missing", without(b.lines, now.Lines))
	add("text is new", without(now.Lines, b.lines))
	add("fields were not restored", now.Missed)
	if now.Short {
		differences = append(differences, "it does not scroll to the same place")
	}
	return differences
}

// without returns the lines of a that b lacks, counting repeats.
func without(a, b []string) (rest []string) {
	left := make(map[string]int, len(b))
	for _, line := range b {
		left[line]++
	}
	for _, line := range a {
		left[line]--
		if left[line] < 0 {
			rest = append(rest, line)
		}
	}
	return rest
}
