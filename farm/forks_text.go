package farm

import (
	"fmt"
	"slices"
	"strings"
)

// maxWritesTold bounds the writes that a text reply lists for one branch or commit.
const maxWritesTold = 5

// String is the fork as an AI agent reads it.
func (f Fork) String() string { return strings.TrimSpace(f.Message + "\n" + f.News()) }

// News is all that is worth reading in the fork besides its error.
func (f Fork) News() string {
	head := fmt.Sprintf("fork %s %s", f.ID, f.State)
	if i := slices.IndexFunc(f.Branches, func(b Branch) bool { return b.ID == f.Committed }); f.Commit != nil && i >= 0 {
		head += fmt.Sprintf("; winner %s", strings.TrimSuffix(fmt.Sprintf("%s %q", f.Committed, f.Branches[i].Label), ` ""`))
		return strings.Join(slices.Concat([]string{head}, f.Notes, []string{f.Commit.News()}), "\n")
	}
	if f.State != ForkOpen {
		return fmt.Sprintf("%s; %d writes were held back", head, f.Telemetry.BlockedWrites)
	}
	winner := "no winner"
	if f.Winner != "" {
		winner = "winner " + f.Winner
	}
	lines := []string{fmt.Sprintf("%s; %s; ended by %s after %.0f ms. Commit or discard it.", head, winner, f.EndedBy, f.Telemetry.SpeculationMS)}
	lines = append(lines, f.Notes...)
	for _, b := range f.Branches {
		lines = append(lines, b.String())
	}
	return strings.Join(lines, "\n")
}

// String is the branch as an AI agent reads it.
func (b Branch) String() string {
	head := b.ID
	if b.Label != "" {
		head += fmt.Sprintf(" %q", b.Label)
	}
	if b.ParentID != "" {
		head += " from " + b.ParentID
	}
	reasons := make([]string, len(b.Reasons))
	for i, r := range b.Reasons {
		reasons[i] = r.Reason
	}
	lines := []string{fmt.Sprintf("%s %s, %d/%d steps, score %g (%s)", head, b.State, b.StepsDone, b.StepsTotal, b.Score, strings.Join(reasons, "; "))}
	if b.URL != "" {
		lines = append(lines, fmt.Sprintf("at %q %s", b.Title, b.URL))
	}
	if b.Failure != nil {
		lines = append(lines, b.Failure.Message)
	}
	lines = slices.Concat(lines, tellDifferences(b.Differences), tellWrites("held back", b.HeldBack, b.HeldBackCount), tellWrites("sent", b.Sent, b.SentCount))
	if news := (StepsReply{Results: b.Results, Errors: b.Errors, Snapshot: b.Snapshot}).News(); news != "" {
		lines = append(lines, strings.Split(news, "\n")...)
	}
	return strings.Join(lines, "\n  ")
}

// String is the reply as an AI agent reads it.
func (r CommitReply) String() string { return strings.TrimSpace(r.Message + "\n" + r.News()) }

// News is all that is worth reading in the reply besides its error.
func (r CommitReply) News() string {
	head := fmt.Sprintf("%s %s in tab %d, with %d writes", r.BranchID, r.State, r.TabID, r.SentCount)
	switch {
	case r.GoalReached == nil:
	case *r.GoalReached:
		head += "; the goal holds"
	default:
		head += "; the goal does not hold"
	}
	if r.Repeated {
		head += " (by an earlier call; nothing ran now)"
	}
	lines := slices.Concat([]string{head}, tellWrites("sent", r.Sent, r.SentCount), tellDifferences(r.Differences), []string{r.StepsReply.News()})
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// String is the reply as an AI agent reads it.
func (r BranchStepsReply) String() string { return strings.TrimSpace(r.Message + "\n" + r.News()) }

// News is all that is worth reading in the reply besides its error.
func (r BranchStepsReply) News() string {
	b := r.Branch
	b.Results, b.Errors, b.Failure, b.Differences = nil, nil, nil, nil // told already, or in what follows
	return strings.TrimSpace(b.String() + "\n" + r.StepsReply.News())
}

func tellDifferences(differences []string) (lines []string) {
	for _, d := range differences {
		lines = append(lines, "the restored page differs: "+d)
	}
	return lines
}

func tellWrites(what string, writes []GatedRequest, count int) []string {
	var told []string
	for _, w := range writes[:min(len(writes), maxWritesTold)] {
		told = append(told, fmt.Sprintf("%s %.200s", w.Method, w.URL))
	}
	if len(told) == 0 {
		return nil
	}
	if count > len(told) {
		told = append(told, fmt.Sprintf("and %d more", count-len(told)))
	}
	return []string{what + ": " + strings.Join(told, ", ")}
}
