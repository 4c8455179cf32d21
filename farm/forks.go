package farm

import (
	"time"
)

// ForkRequest forks a session's active tab.
type ForkRequest struct {
	ForkRound
	ForkNetwork
	TabID int     `json:"tab_id,omitempty" doc:"The tab to fork; the active one by default"`
	TTLS  float64 `json:"ttl_s,omitempty" doc:"How long the fork stays open after its last use, up to 3600; 300 by default"`
}

// ForkRound is a set of branches from one boundary, and how to run them.
type ForkRound struct {
	Branches  []BranchRequest `json:"branches" doc:"1 to 8 candidates, each with its steps"`
	Goal      *Goal           `json:"goal,omitempty" doc:"An object with url, selector, text, script or write; all that are given must hold"`
	Strategy  string          `json:"strategy,omitempty" enum:"first,greedy,beam,ucb1" doc:"Which branch gets the next step; first by default"`
	BeamWidth int             `json:"beam_width,omitempty" doc:"How many branches beam keeps after each round of steps; 2 by default"`
	Budget    ForkBudget      `json:"budget,omitzero" doc:"An object with parallel, steps, time_s, bytes or memory_mb"`
	Snapshot  string          `json:"snapshot,omitempty" enum:"changes,page,none" doc:"What to show of each branch's page; none with a goal, else changes"`
	Query     string          `json:"query,omitempty" doc:"Show the snapshot lines that contain this text; | separates alternatives"`

	Commit bool   `json:"commit,omitempty" doc:"Commit the winner in this call. snapshot and query are then of the committed page"`
	In     string `json:"in,omitempty" enum:"new_tab,parent" doc:"With commit: as in a commit"`
	Again  bool   `json:"again,omitempty" doc:"With commit: as in a commit"`

	RequestKey string `json:"request_key,omitempty" doc:"A repeat of the call with the same key forks once"`
}

// BranchRequest is one candidate.
type BranchRequest struct {
	Label   string       `json:"label,omitempty" doc:"Your name for it, of at most 100 characters"`
	Steps   []Step       `json:"steps" doc:"Up to 50 steps. Refs are those of the page that is forked"`
	Prior   *float64     `json:"prior,omitempty" doc:"How likely you think it is right, from 0 to 1; 0.5 by default"`
	StateID string       `json:"state_id,omitempty" doc:"A saved state to use instead of the parent's cookies and storage"`
	Writes  *WritePolicy `json:"writes,omitempty" doc:"Exceptions to the write gate for this branch, which come before the fork's"`
}

// Goal is what a branch is to reach. Every condition that is given must hold.
type Goal struct {
	URL      string `json:"url,omitempty" doc:"A whole URL, or a path that starts with /; * stands for any text"`
	Selector string `json:"selector,omitempty" doc:"A CSS selector that matches a visible element"`
	Text     string `json:"text,omitempty" doc:"Text that the page shows, in any case"`
	Script   string `json:"script,omitempty" doc:"A JavaScript expression or function that gives true, or a number from 0 to 1 for progress"`
	Write    string `json:"write,omitempty" doc:"A write that the steps tried, such as POST /cart/*"`
}

// ForkBudget bounds a fork. 0 is the default of each.
type ForkBudget struct {
	Parallel int     `json:"parallel,omitempty" doc:"Branches that act at once; all for first and beam, 1 for greedy, 2 for ucb1"`
	Steps    int     `json:"steps,omitempty" doc:"Steps of all branches together in this call"`
	TimeS    float64 `json:"time_s,omitempty" doc:"How long this call runs, up to 600; 120 by default"`
	Bytes    int64   `json:"bytes,omitempty" doc:"Traffic of the whole fork; 256 MiB by default"`
	MemoryMB int     `json:"memory_mb,omitempty" doc:"How much Chrome may grow during the fork; 1024 by default"`
}

// The strategies of a fork.
const (
	StrategyFirst  = "first"
	StrategyGreedy = "greedy"
	StrategyBeam   = "beam"
	StrategyUCB1   = "ucb1"
)

// The states of a fork. It leaves open once, for any of the others.
const (
	ForkOpen       = "open"
	ForkCommitting = "committing"
	ForkCommitted  = "committed"
	ForkDiverged   = "diverged"
	ForkDiscarded  = "discarded"
	ForkExpired    = "expired"
	ForkFailed     = "failed"
)

// The states of a branch.
const (
	BranchWaiting = "waiting" // for its first turn
	BranchRunning = "running"
	BranchDone    = "done"    // every step succeeded
	BranchFailed  = "failed"  // a step did not, or its page did not load
	BranchStopped = "stopped" // the call ended before its steps did
	BranchPruned  = "pruned"  // closed by the beam or a budget
)

// Fork is a tree of branches from one page. If it was asked to commit, and that did not go through, it also has the fields of an Error.
type Fork struct {
	Code    string `json:"error,omitempty" doc:"With commit: no_winner, diverged, or why the commit did not begin"`
	Message string `json:"message,omitempty"`
	Hint    string `json:"hint,omitempty"`

	ID        string        `json:"id"`
	State     string        `json:"state" enum:"open,committing,committed,diverged,discarded,expired,failed"`
	Winner    string        `json:"winner" doc:"The best branch that reached the goal, or without a goal the best that is done; empty if there is none"`
	Committed string        `json:"committed,omitempty" doc:"The branch that was replayed"`
	Commit    *CommitReply  `json:"commit,omitempty" doc:"What the replay did, in the reply to a fork with commit"`
	URL       string        `json:"url" doc:"The boundary: the page that was forked"`
	TabID     int           `json:"tab_id" doc:"The parked tab"`
	Strategy  string        `json:"strategy"`
	EndedBy   string        `json:"ended_by,omitempty" enum:"goal,done,steps,time,bytes" doc:"Why the last run of branches ended"`
	Branches  []Branch      `json:"branches"`
	Telemetry ForkTelemetry `json:"telemetry"`
	Notes     []string      `json:"notes,omitempty"`
	CreatedAt time.Time     `json:"created_at"`
	ExpiresAt time.Time     `json:"expires_at,omitzero" doc:"While it is open"`
}

// Err returns why a fork that was to commit has not, or nil.
func (f Fork) Err() error { return StepsReply{Code: f.Code, Message: f.Message, Hint: f.Hint}.Err() }

// Branch is one candidate and what became of it.
type Branch struct {
	ID          string        `json:"id" doc:"Such as b3; no two of a session have the same"`
	ParentID    string        `json:"parent_id,omitempty" doc:"The branch that it was forked from"`
	Label       string        `json:"label,omitempty"`
	State       string        `json:"state" enum:"waiting,running,done,failed,stopped,pruned"`
	Open        bool          `json:"open" doc:"Its page exists, and can be observed"`
	Score       float64       `json:"score" doc:"The sum of its reasons' points"`
	Reasons     []ScoreReason `json:"reasons"`
	GoalReached bool          `json:"goal_reached"`
	URL         string        `json:"url,omitempty"`
	Title       string        `json:"title,omitempty"`
	StepsDone   int           `json:"steps_done"`
	StepsTotal  int           `json:"steps_total"`
	Results     []StepResult  `json:"results,omitempty" doc:"Of its latest steps"`
	Failure     *Error        `json:"failure,omitempty" doc:"Why it failed or was pruned"`
	Errors      []string      `json:"errors,omitempty" doc:"The first of its page's errors"`
	Differences []string      `json:"differences,omitempty" doc:"How its restored page differed from the one that was forked"`
	Snapshot    string        `json:"snapshot,omitempty"`
	GateReport
	TimeMS    float64 `json:"time_ms" doc:"Time spent loading and acting"`
	Thumbnail string  `json:"thumbnail,omitempty" doc:"A small JPEG as a data: URL; only when asked for"`
}

// ScoreReason is one term of a score.
type ScoreReason struct {
	Reason string  `json:"reason"`
	Points float64 `json:"points"`
}

// ForkTelemetry is what a fork cost.
type ForkTelemetry struct {
	SnapshotMS    float64 `json:"snapshot_ms" doc:"Taking the boundary snapshots"`
	SpeculationMS float64 `json:"speculation_ms" doc:"The calls that ran branches, snapshots included"`
	CommitMS      float64 `json:"commit_ms"`
	Steps         int     `json:"steps" doc:"Taken in all branches"`
	WastedSteps   int     `json:"wasted_steps" doc:"Those off the path that was committed, or that wins so far"`
	WastedMS      float64 `json:"wasted_ms" doc:"The time of the branches off that path, summed"`
	WastedBytes   int64   `json:"wasted_bytes" doc:"Their traffic"`
	Pruned        int     `json:"pruned"`
	PeakMemoryMB  int     `json:"peak_memory_mb" doc:"The most that Chrome grew by, as sampled; on Linux"`
	ForkTraffic
}

// ForkList is a session's open and recent forks, newest first.
type ForkList struct {
	Forks []Fork `json:"forks"`
}

// ShowForkRequest says how much to show of forks.
type ShowForkRequest struct {
	Thumbnails bool `json:"thumbnails,omitempty" doc:"Add a picture of each branch"`
}

// BranchStepsReply answers steps on a branch.
type BranchStepsReply struct {
	StepsReply
	Branch Branch `json:"branch"`
}

// CommitRequest chooses the branch to replay.
type CommitRequest struct {
	BranchID string `json:"branch_id,omitempty" doc:"The winner by default"`
	In       string `json:"in,omitempty" enum:"new_tab,parent" doc:"Where to replay: a fresh tab (default), or the parked one, for a page whose state is in memory"`
	Again    bool   `json:"again,omitempty" doc:"Commit although another fork of the same page has sent writes"`
	Snapshot string `json:"snapshot,omitempty" enum:"changes,page,none" doc:"What to show of the page afterwards"`
	Query    string `json:"query,omitempty" doc:"Show the snapshot lines that contain this text; | separates alternatives"`
}

// CommitInParent is the CommitRequest.In that replays on the parked tab.
const CommitInParent = "parent"

// CommitReply says what a replay did. When it diverged it has the fields of an
// Error, and failed_step counts from the boundary.
type CommitReply struct {
	StepsReply
	ForkID      string         `json:"fork_id"`
	BranchID    string         `json:"branch_id"`
	State       string         `json:"state" enum:"committed,diverged"`
	ParkedTabID int            `json:"parked_tab_id" doc:"The tab that was forked, which stays open"`
	GoalReached *bool          `json:"goal_reached,omitempty" doc:"Whether the branch's goal holds after the replay"`
	Differences []string       `json:"differences,omitempty" doc:"How the page that the replay began on differed from the one that was forked"`
	Sent        []GatedRequest `json:"sent" doc:"The first 100 writes that the replay made"`
	SentCount   int            `json:"sent_count"`
	HeldBack    []GatedRequest `json:"held_back,omitempty" doc:"Writes of loading the boundary, which were not sent again"`
	Repeated    bool           `json:"repeated,omitempty" doc:"This is the reply of an earlier call; nothing ran"`
	Telemetry   ForkTelemetry  `json:"telemetry"`
}
