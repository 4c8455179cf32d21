// Package experiment holds the requests and replies of experiments. Package changes makes what is tried, and
// package lab measures it.
package experiment

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"slowlane/farm"
	"slowlane/farm/recording"
)

// Defaults and limits of experiments.
const (
	// DefaultRuns is the most pairs that a change gets, and minRuns the fewest that can prove one.
	DefaultRuns      = 20
	minRuns, maxRuns = 10, 100
	// MaxFound bounds the changes that are made from findings, and MaxOwn those of the caller.
	MaxFound, MaxOwn = 14, 10
)

// OwnID is the id of the change that a request's rules make, and TogetherID that of the winners together.
const OwnID, TogetherID = "rules", "together"

// Request asks which changes would make a page faster. Its rules are one of them. With a recording_id the site
// itself is not asked.
type Request struct {
	recording.Request
	Changes []Change `json:"changes,omitempty" doc:"More changes of your own, each with an id and rules; at most 10"`
	Only    []string `json:"only,omitempty" doc:"Try only the changes with these ids, such as defer-scripts, drop or rules"`
	Metric  string   `json:"metric,omitempty" doc:"What is to improve, such as orders.duration; by default what each change is for, mostly lcp"`
	Runs    *int     `json:"runs,omitempty" doc:"The most pairs of runs that a change gets, from 10 to 100; 20 by default"`
}

// Change is one of the caller's own.
type Change struct {
	ID    string      `json:"id" doc:"Up to 60 letters, digits, dots and dashes"`
	Rules []farm.Rule `json:"rules" doc:"Each text of a replace must stand exactly once in what its rule matches"`
}

// Own lists the caller's changes.
func (r Request) Own() []Change {
	if len(r.Rules) == 0 {
		return r.Changes
	}
	return slices.Concat([]Change{{OwnID, r.Rules}}, r.Changes)
}

var changeID = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,59}$`)

// Check refuses what is wrong beside the page and its conditions.
func (r Request) Check() error {
	own := r.Own()
	if runs := *cmp.Or(r.Runs, new(DefaultRuns)); runs < minRuns || runs > maxRuns {
		return farm.Invalid("runs must be from %d to %d, not %d", minRuns, maxRuns, runs).WithHint("Fewer pairs could prove no saving.")
	} else if len(own) > MaxOwn || len(r.Only) > MaxOwn+MaxFound {
		return farm.Invalid("an experiment takes at most %d changes of your own, and %d ids in only", MaxOwn, MaxOwn+MaxFound).WithHint("Split it.")
	}
	for i, c := range own {
		if !changeID.MatchString(c.ID) || c.ID == TogetherID || slices.ContainsFunc(own[:i], func(o Change) bool { return o.ID == c.ID }) {
			return farm.Invalid("changes: %.80q is no id, or is taken", c.ID).WithHint("Give each its own, of up to 60 letters, digits, dots and dashes.")
		}
		if err := farm.CheckRules(c.Rules); err != nil {
			return farm.At(err, "the change %s", c.ID)
		}
	}
	return nil
}

// Experiment is one as its caller sees it.
type Experiment struct {
	ID       string         `json:"id"`
	State    string         `json:"state" enum:"queued,running,done,failed"`
	Progress *farm.Progress `json:"progress,omitempty" doc:"Until it has finished"`
	Failure  *farm.Error    `json:"failure,omitempty"`
	Result
}

// Finished reports whether the experiment is done or has failed.
func (e Experiment) Finished() bool { return e.State == farm.JobDone || e.State == farm.JobFailed }

// Summary is an experiment in a list.
type Summary struct {
	ID        string         `json:"id"`
	State     string         `json:"state" enum:"queued,running,done,failed"`
	URL       string         `json:"url"`
	Owner     string         `json:"owner,omitempty" doc:"Whose token started it; absent for the admin"`
	CreatedAt time.Time      `json:"created_at"`
	Progress  *farm.Progress `json:"progress,omitempty"`
	Failure   *farm.Error    `json:"failure,omitempty"`
	Tried     int            `json:"tried" doc:"How many changes were measured"`
	Best      *Trial         `json:"best,omitempty" doc:"The largest gain, without its patch"`
	Warnings  []string       `json:"warnings,omitempty"`
}

// List is a page of experiments, newest first.
type List struct {
	Experiments []Summary `json:"experiments"`
	Cursor      string    `json:"cursor,omitempty" doc:"Present when there are more"`
}

// ResultFormat is the version of Result's stored form.
const ResultFormat = 1

// Result is what an experiment that is done has found.
type Result struct {
	Format        int                `json:"v,omitempty"`
	URL           string             `json:"url,omitempty"`
	MeasuredUnder string             `json:"measured_under,omitempty" doc:"The conditions of every run"`
	Experiments   []Trial            `json:"experiments,omitzero" doc:"One for each change; gains come first, and the largest of them"`
	Warnings      []string           `json:"warnings,omitempty"`
	RecordingID   string             `json:"recording_id,omitempty" doc:"What all runs were answered from; pass it to try more changes"`
	Replay        *farm.ReplayReport `json:"replay,omitempty" doc:"How the untouched page's requests matched it"`
	Report        *File              `json:"report,omitempty" doc:"A web page, with filmstrips before and after"`
}

// The values of Trial.Outcome, best first.
const (
	Improved = "improved"
	// Mixed saves in one metric, and costs in another.
	Mixed     = "mixed"
	Undecided = "undecided"
	Unchanged = "unchanged"
	Regressed = "regressed"
	// Broken leaves another page than the control: with new errors, a failed step or a different final picture.
	Broken = "broken"
)

// Outcomes lists the values of Trial.Outcome, best first.
func Outcomes() []string { return []string{Improved, Mixed, Undecided, Unchanged, Regressed, Broken} }

// Trial is one change, measured against the untouched page.
type Trial struct {
	ID       string   `json:"id"`
	Title    string   `json:"title"`
	Outcome  string   `json:"outcome" enum:"improved,mixed,undecided,unchanged,regressed,broken"`
	Reason   string   `json:"reason,omitempty" doc:"How it broke the page, what got worse, or why it is undecided"`
	Metric   string   `json:"metric"`
	SavingMS *float64 `json:"saving_ms" doc:"The control less the change; for cls without a unit. Null if it is broken"`
	CILowMS  *float64 `json:"ci_low_ms" doc:"The true saving is at least this"`
	CIHighMS *float64 `json:"ci_high_ms" doc:"And at most this"`
	Control  *float64 `json:"control_ms,omitempty" doc:"The median of the untouched page"`
	Pairs    int      `json:"pairs,omitempty"`
	// Also is what else it has proven to save.
	Also     map[string]float64 `json:"also_saves,omitempty" doc:"By metric"`
	Includes []string           `json:"includes,omitempty" doc:"For together: the ids of its changes"`
	Patch    string             `json:"patch" doc:"A unified diff for patch -p1 in the site's root, after any words on what a diff cannot do"`
	Files    []File             `json:"files,omitempty" doc:"For a gain: what the patch names, such as a smaller image"`
}

// IsGain reports whether it has proven a saving, at a cost or not. Only a gain keeps its files.
func (t Trial) IsGain() bool { return t.Outcome == Improved || t.Outcome == Mixed }

// DiffFile is the Path of a diff that is too long to stand in its Trial.
const DiffFile = "change.patch"

// File is one that an experiment has made.
type File struct {
	Path       string `json:"path" doc:"Where it belongs under the site's root"`
	ArtifactID string `json:"artifact_id"`
	URL        string `json:"url,omitempty"`
}
