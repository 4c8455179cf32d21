package farm

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"slowlane/internal/wildcard"
)

// Limits and defaults of forks.
const (
	// MaxBranches bounds one call, and MaxForkBranches the tree of one fork.
	MaxBranches     = 8
	MaxForkBranches = 32
	// MaxOpenForks bounds a session's open forks, and MaxOpenBranches their pages.
	MaxOpenForks    = 4
	MaxOpenBranches = 16
	// MaxPathSteps bounds the steps from the boundary to the end of a branch.
	MaxPathSteps = 200

	DefaultForkTTL      = 5 * time.Minute
	MaxForkTTL          = time.Hour
	DefaultForkTime     = 2 * time.Minute
	MaxForkTime         = 10 * time.Minute
	DefaultForkBytes    = 256 << 20
	DefaultForkMemoryMB = 1024
	DefaultBeamWidth    = 2

	maxBranchLabel = 100
	maxGoalText    = 2000
	maxGoalScript  = 64 << 10
)

// Validate refuses a fork that could not run on any page.
func (r ForkRequest) Validate() error {
	switch {
	case r.TabID < 0:
		return Invalid("tab_id is %d", r.TabID).WithHint("Tabs are numbered from 1.")
	case r.TTLS < 0 || r.TTLS > MaxForkTTL.Seconds():
		return Invalid("ttl_s is %g", r.TTLS).WithHint("Give up to %g.", MaxForkTTL.Seconds())
	}
	return cmp.Or(r.ForkRound.Validate(), r.ForkNetwork.Validate())
}

// Validate refuses branches that could not run on any page.
func (r ForkRound) Validate() error {
	switch {
	case len(r.Branches) == 0 || len(r.Branches) > MaxBranches:
		return Invalid("branches has %d entries", len(r.Branches)).
			WithHint(`Give 1 to %d, such as [{"label": "a", "steps": [{"action": "click", "target": "e12"}]}].`, MaxBranches)
	case r.BeamWidth < 0 || r.BeamWidth > MaxBranches:
		return Invalid("beam_width is %d", r.BeamWidth).WithHint("Give 1 to %d.", MaxBranches)
	case r.BeamWidth > 0 && r.Strategy != StrategyBeam:
		return Invalid("beam_width applies only to the beam strategy").WithHint(`Leave it out, or add "strategy": "beam".`)
	case !r.Commit && (r.In != "" || r.Again):
		return Invalid("in and again apply only to a commit").WithHint(`Leave them out, or add "commit": true.`)
	}
	shown := r.CommitRequest()
	if err := cmp.Or(oneOf("strategy", r.Strategy, StrategyFirst, StrategyGreedy, StrategyBeam, StrategyUCB1), shown.Validate(), r.Budget.validate()); err != nil {
		return err
	}
	uploads := 0
	for i, b := range r.Branches {
		if err := b.validate(); err != nil {
			return BranchError(i, err)
		}
		for _, s := range b.Steps {
			for _, f := range s.Files {
				uploads += len(f.Text) + len(f.Base64)
			}
		}
	}
	if uploads > MaxUploadBytes {
		return ErrUploadTooLarge
	}
	if r.Goal == nil {
		return nil
	}
	return r.Goal.validate()
}

// CommitRequest is the commit that r.Commit asks for.
func (r ForkRound) CommitRequest() CommitRequest {
	return CommitRequest{In: r.In, Again: r.Again, Snapshot: r.Snapshot, Query: r.Query}
}

// BranchError returns err as a fault of the branch at this index of a request.
func BranchError(index int, err error) *Error {
	return prefixed(err, fmt.Sprintf("branch %d", index+1))
}

func oneOf(field, value string, known ...string) error {
	if value == "" || slices.Contains(known, value) {
		return nil
	}
	return Invalid("%s is %.40q", field, value).WithHint("%s", Suggest(value, known))
}

func (b BranchRequest) validate() error {
	switch {
	case utf8.RuneCountInString(b.Label) > maxBranchLabel:
		return Invalid("label has more than %d characters", maxBranchLabel).WithHint("Shorten it.")
	case b.Prior != nil && !(*b.Prior >= 0 && *b.Prior <= 1):
		return Invalid("prior is %g", *b.Prior).WithHint("Give 0 to 1.")
	}
	if err := (ForkNetwork{Writes: b.Writes}).Validate(); err != nil || len(b.Steps) == 0 { // Steps may come later.
		return err
	}
	return StepsRequest{Steps: b.Steps}.Validate()
}

func (b ForkBudget) validate() error {
	switch {
	case b.Parallel < 0 || b.Parallel > MaxBranches:
		return Invalid("budget.parallel is %d", b.Parallel).WithHint("Give 1 to %d.", MaxBranches)
	case b.TimeS < 0 || b.TimeS > MaxForkTime.Seconds():
		return Invalid("budget.time_s is %g", b.TimeS).WithHint("Give up to %g.", MaxForkTime.Seconds())
	case b.Steps < 0 || b.Bytes < 0 || b.MemoryMB < 0:
		return Invalid("budget.steps, budget.bytes and budget.memory_mb cannot be negative").WithHint("Leave one out for its default.")
	}
	return nil
}

// Validate refuses a commit that no fork could take.
func (r CommitRequest) Validate() error {
	// The options of showing a page are those of a steps call.
	shown := StepsRequest{Steps: []Step{{Action: ActionWait}}, Snapshot: r.Snapshot, Query: r.Query}
	return cmp.Or(oneOf("in", r.In, "new_tab", CommitInParent), shown.Validate())
}

// GoalError makes the Error for a goal that can never be judged.
func GoalError(format string, args ...any) *Error {
	e := Invalid(format, args...)
	e.Code = CodeInvalidGoal
	return e
}

// validate leaves the selector and the script to the browser, which has their parsers.
func (g Goal) validate() error {
	switch {
	case g == Goal{}:
		return GoalError("goal has no condition").WithHint(`Give url, selector, text, script or write, as in {"url": "/cart"}; or leave goal out.`)
	case max(len(g.URL), len(g.Selector), len(g.Text), len(g.Write)) > maxGoalText || len(g.Script) > maxGoalScript:
		return GoalError("goal is too long").WithHint("A script has at most %d bytes, and each other part %d.", maxGoalScript, maxGoalText)
	case g.Text != "" && strings.TrimSpace(g.Text) == "":
		return GoalError("goal.text is blank").WithHint("Give words that the page is to show.")
	case g.URL != "" && !goalURL.MatchString(g.URL):
		return GoalError("goal.url is %.100q", g.URL).WithHint("Give a whole URL or a path that starts with /, with * for any text: /orders/*.")
	}
	if _, pattern := splitMethod(g.Write); g.Write != "" && !goalURL.MatchString(pattern) {
		return GoalError("goal.write is %.100q", g.Write).WithHint("Give a URL pattern, after a method if you like: POST /cart/*.")
	}
	return nil
}

var (
	goalURL   = regexp.MustCompile(`^(?i:https?://\S|wss?://\S|[/*])\S*$`)
	urlOrigin = regexp.MustCompile(`^[^/?#]*//[^/?#]*`)
)

func splitMethod(pattern string) (method, url string) {
	if method, url, both := strings.Cut(pattern, " "); both {
		return method, url
	}
	return "", pattern
}

// MatchesURL reports whether a page's address meets g.URL.
func (g Goal) MatchesURL(url string) bool { return matchesGoalURL(g.URL, url) }

// MatchesWrite reports whether a request meets g.Write.
func (g Goal) MatchesWrite(r GatedRequest) bool {
	method, pattern := splitMethod(g.Write)
	return (method == "" || strings.EqualFold(method, r.Method)) && matchesGoalURL(pattern, r.URL)
}

// matchesGoalURL tries the address whole, without its fragment, and without its query too.
func matchesGoalURL(pattern, url string) bool {
	if strings.HasPrefix(pattern, "/") {
		url = urlOrigin.ReplaceAllString(url, "")
	}
	noFragment, _, _ := strings.Cut(url, "#")
	noQuery, _, _ := strings.Cut(noFragment, "?")
	return slices.ContainsFunc([]string{url, noFragment, noQuery}, func(s string) bool { return wildcard.Match(pattern, s) })
}
