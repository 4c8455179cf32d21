// Package monitor holds what a user writes and reads of a monitor: a sweep's plan on a schedule, and its history.
// Package trend finds the changes in a history, and package watch runs monitors.
package monitor

import (
	"cmp"
	"encoding/json"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"slowlane/farm"
	"slowlane/farm/sweep"
)

// Limits of a monitor.
const (
	MaxCells = 200
	// MaxRequestBytes bounds a request, with its plan.
	MaxRequestBytes = farm.MaxSiteBody

	maxLine       = 100
	maxWebhookURL = 2000
)

// Settings are all of a monitor but its plan. In a change, what is left out stays as it is.
type Settings struct {
	Name       *string `json:"name,omitempty" doc:"One line of at most 100 characters; by default the plan's name, or its first page"`
	Schedule   *string `json:"schedule,omitempty" doc:"When it runs, as a cron line such as 0 3 * * *, or @hourly, @daily or @every 6h"`
	TimeZone   *string `json:"time_zone,omitempty" doc:"The schedule's, such as Europe/Berlin; UTC by default"`
	WebhookURL *string `json:"webhook_url,omitempty" doc:"Where alerts are posted, such as a Slack incoming webhook; an empty one removes it"`
	Paused     *bool   `json:"paused,omitempty" doc:"true leaves out its slots; false resumes it, also after it has stopped"`
	Accept     bool    `json:"accept,omitempty" doc:"true takes the pages that have got slower as they now are"`
}

// Request makes a monitor, which needs a plan and a schedule, or changes one.
type Request struct {
	Plan *sweep.Plan `json:"plan,omitempty" doc:"A sweep's plan, or its text in YAML. In a change it takes the place of the whole plan"`
	Settings
}

// Check refuses what is wrong whatever the farm and the monitor.
func (r Request) Check() error {
	if r.Name != nil {
		if err := checkLine("name", *r.Name); err != nil {
			return err
		}
	}
	if r.WebhookURL != nil && *r.WebhookURL != "" { // It is a secret, so no error quotes it.
		u, err := url.Parse(*r.WebhookURL)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || len(*r.WebhookURL) > maxWebhookURL {
			return farm.Invalid("webhook_url: it must be an http(s) URL of at most %d characters", maxWebhookURL).WithHint("Paste it whole, as in https://hooks.slack.com/services/....")
		}
	}
	switch p := r.Plan; {
	case p == nil:
		return nil
	case len(p.Variants) > 0:
		return farm.Invalid("variants: a monitor watches one side").WithHint("Make a monitor for each, or compare them with a sweep.")
	case p.TunnelID != "":
		return farm.Invalid("tunnel_id: a tunnel ends with its command, and a monitor goes on").WithHint("Watch pages that the farm can reach by itself.")
	case p.DryRun:
		return farm.Invalid("dry_run: a monitor has none").WithHint("Try the plan as a sweep.")
	}
	return r.Plan.Check()
}

func checkLine(field, text string) error {
	if utf8.RuneCountInString(text) > maxLine || strings.ContainsFunc(text, unicode.IsControl) {
		return farm.Invalid("%s: it must be one line of at most %d characters", field, maxLine).WithHint("Shorten it, and take out tabs and control codes.")
	}
	return nil
}

// The values of Monitor.State.
const (
	Active  = "active"
	Paused  = "paused"
	Stopped = "stopped"
)

// The values of Monitor.Health, worst first.
const (
	HealthFailing    = "failing"
	HealthOverBudget = "over_budget"
	HealthSlower     = "slower"
	// HealthDoubtful is a newest point whose numbers carry a mark, or that is being measured again.
	HealthDoubtful = "doubtful"
	HealthSteady   = "steady"
)

// Monitor is one as its caller sees it.
type Monitor struct {
	ID       string      `json:"id"`
	Name     string      `json:"name"`
	State    string      `json:"state" enum:"active,paused,stopped"`
	Reason   *farm.Error `json:"reason,omitempty" doc:"Why it has stopped"`
	Health   string      `json:"health,omitempty" enum:"failing,over_budget,slower,doubtful,steady" doc:"By its newest point; slower lasts until the page recovers or is accepted"`
	Slower   []Setback   `json:"slower,omitempty" doc:"The cells that make it so"`
	Schedule string      `json:"schedule"`
	TimeZone string      `json:"time_zone"`
	Pages    int         `json:"pages"`
	Cells    int         `json:"cells"`

	NextRunAt    time.Time `json:"next_run_at,omitzero" required:"false"`
	Running      []Run     `json:"running,omitempty" doc:"The runs that have not been judged, oldest first"`
	LastRun      *Run      `json:"last_run,omitempty" doc:"That of its newest point"`
	SkippedSlots int       `json:"skipped_slots,omitempty" doc:"Slots that were left out because the run before was still going on"`

	Webhook       *Webhook `json:"webhook,omitempty"`
	WebhookSecret string   `json:"webhook_secret,omitempty" doc:"What signs its alerts; only in the reply to the call that gave webhook_url"`

	Plan   *sweep.Plan `json:"plan,omitempty" doc:"Without what may be secret; absent in a list"`
	Sealed []string    `json:"sealed,omitempty" doc:"The fields that plan leaves out"`

	Owner     string    `json:"owner,omitempty" doc:"Whose token it runs with; absent for the admin"`
	CreatedAt time.Time `json:"created_at"`
	Warnings  []string  `json:"warnings,omitempty"`
}

// Setback is a regression that its cell has not recovered from.
type Setback struct {
	Cell string `json:"cell" doc:"Its page and condition"`
	Shift
	FoundAt time.Time `json:"found_at"`
}

// Run is one time that a monitor measures its plan.
type Run struct {
	Number    int       `json:"run" doc:"Counted from 1"`
	At        time.Time `json:"at"`
	SweepID   string    `json:"sweep_id,omitempty" doc:"Absent if it could not start"`
	RecheckID string    `json:"recheck_id,omitempty" doc:"The sweep that measured its suspects again"`
	Label     string    `json:"label,omitempty"`
	Late      bool      `json:"late,omitempty" doc:"It made up for a slot that had passed"`
}

// LatestSweep is the id of its second sweep, if it has one, and else of its first.
func (r Run) LatestSweep() string { return cmp.Or(r.RecheckID, r.SweepID) }

// Webhook says how the sending of alerts goes.
type Webhook struct {
	Host        string    `json:"host" doc:"The rest of its URL is a secret"`
	Waiting     int       `json:"waiting,omitempty" doc:"Alerts that are still to be sent"`
	GivenUp     int       `json:"given_up,omitempty" doc:"Alerts that were never accepted; their changes are in the history"`
	Error       string    `json:"error,omitempty" doc:"Why the last try failed"`
	DeliveredAt time.Time `json:"delivered_at,omitzero" required:"false"`
}

// MonitorList is a page of monitors, newest first.
type MonitorList struct { //nolint:revive // its name in OpenAPI
	Monitors []Monitor `json:"monitors"`
	Cursor   string    `json:"cursor,omitempty" doc:"Present when there are more"`
}

// RunRequest runs a monitor now.
type RunRequest struct {
	Label string `json:"label,omitempty" doc:"What was deployed, such as a version; one line of at most 100 characters"`
}

// Check refuses a label that is no short line.
func (r RunRequest) Check() error { return checkLine("label", r.Label) }

// RawRequest is a Request whose plan has not been read.
type RawRequest struct {
	Plan json.RawMessage `json:"plan"`
	Settings
}

// Parse reads the plan, which is an object or a text, as a sweep's is read.
func (r RawRequest) Parse() (req Request, lines sweep.Lines, err error) {
	req.Settings = r.Settings
	if len(r.Plan) == 0 || string(r.Plan) == "null" {
		return req, nil, nil
	}
	var text string
	if json.Unmarshal(r.Plan, &text) == nil {
		r.Plan = []byte(text)
	}
	plan, lines, err := sweep.ParsePlan(r.Plan)
	req.Plan = &plan
	return req, lines, farm.At(err, "plan")
}
