// Package agent is the lease agent's protocol: its routes, their messages, and the client that calls them.
// Package browser serves them.
//
// To add a route, declare a Route in this file, and call it with call in farm/drive, which checks whose session it is.
// Serve it with handle in package browser: a.driver.Tab finds a tab, a.driver.Blocked tells of a dialog or a crash,
// and World.Eval runs a script. The reply is redacted, unless browser/routes.go lists it.
package agent

import (
	"encoding/json"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
)

const (
	// Protocol changes when an older lease agent would misread or ignore part of a lease. A worker gives
	// sessions to agents of this version only. Version 2 ignores expect, and takes cdp for the default CPU engine.
	// Version 4 ignores recordings.
	Protocol = 5
	// SiteProtocol is the first that takes outages, farm.SiteOptions, an audit's steps, profiles and source maps.
	SiteProtocol = 4
	// OldestProtocol is the oldest agent whose lease, begun before an upgrade, is still served.
	OldestProtocol = 2
)

const (
	// StartTimeout bounds launching a browser and setting it up.
	StartTimeout = 90 * time.Second
	// SilentFor is how long a lease agent may fail to answer before its lease counts as lost.
	SilentFor = 45 * time.Second
)

// Route is the path of a POST that takes an In and answers an Out, both as JSON.
type Route[In, Out any] string

// Path is the route without its types.
func (r Route[In, Out]) Path() string { return string(r) }

// Socket is the path of a WebSocket that takes Options as its query.
type Socket[Options any] string

// None is the request or the reply of a route that has no fields.
type None struct{}

// The life of a lease.
const (
	Check Route[CheckRequest, Status] = "/check"
	// Calibrate answers the host's benchmark index.
	Calibrate Route[None, float64]               = "/calibrate"
	Tune      Route[TuneRequest, emulation.Host] = "/tune"
	Lease     Route[LeaseRequest, LeaseReply]    = "/lease"
	Extend    Route[ExtendRequest, None]         = "/extend"
	End       Route[EndRequest, None]            = "/end"
	// Ending answers why the lease is ending, or "".
	Ending Route[None, string] = "/ending"
)

// Driving a session.
const (
	Emulation Route[farm.TabRequest, emulation.Report]      = "/emulation"
	Emulate   Route[emulation.Change, EmulateReply]         = "/emulate"
	Verify    Route[None, farm.Verification]                = "/verify"
	Steps     Route[farm.StepsRequest, farm.StepsReply]     = "/steps"
	Observe   Route[farm.ObserveRequest, *farm.Observation] = "/observe"
	State     Route[None, StateReply]                       = "/state"
	// Files answers the files that wait in the lease. Ref.OpenFile and Ref.RemoveFile reach each.
	Files Route[FilesRequest, []farm.Artifact] = "/files"

	CDP  Socket[CDPOptions]  = "/cdp"
	Live Socket[LiveOptions] = "/live"
)

// Reaching a site.
const (
	Rules    Route[None, farm.RulesReply]              = "/rules"
	SetRules Route[farm.RulesRequest, farm.RulesReply] = "/rules/set"
	// Tunnel is the lease's end of package emulation/tunnel.
	Tunnel Socket[None] = "/tunnel"
)

// Measuring.
const (
	Audit Route[RunRequest, *farm.AuditRun] = "/audit"
	// TakeRecording answers that of the last run with Record, as replay.Open reads it.
	TakeRecording Route[None, json.RawMessage] = "/recording"
	// Profile is Steps for a request with profile or trace.
	Profile Route[farm.StepsRequest, farm.StepsReply] = "/profile"
	// SupplyMaps replaces the source maps that the lease has been given.
	SupplyMaps Route[[]farm.UploadFile, None]         = "/source-maps"
	SweepRun   Route[SweepRunRequest, *farm.AuditRun] = "/sweep/run"
	// SweepArmed answers when a run with Hold is prepared, and SweepStart lets it load.
	SweepArmed Route[None, None] = "/sweep/armed"
	SweepStart Route[None, None] = "/sweep/start"
)

// FinishVideos ends the videos of a session that has some, and answers when they wait as files.
const FinishVideos Route[None, None] = "/videos/finish"

// Forks.
const (
	// ForkOrigin takes a tab's number, and answers the origin that would be forked.
	ForkOrigin  Route[ForkCall[int], string]                                 = "/forks/origin"
	Fork        Route[ForkCall[ForkRequest], WithLesson[farm.Fork]]          = "/forks/fork"
	Forks       Route[ForkCall[farm.ShowForkRequest], farm.ForkList]         = "/forks/list"
	ForkShow    Route[ForkCall[farm.ShowForkRequest], farm.Fork]             = "/forks/show"
	ForkSteps   Route[ForkCall[farm.StepsRequest], farm.BranchStepsReply]    = "/forks/steps"
	ForkObserve Route[ForkCall[farm.ObserveRequest], *farm.Observation]      = "/forks/observe"
	ForkCommit  Route[ForkCall[CommitRequest], WithLesson[farm.CommitReply]] = "/forks/commit"
	ForkDiscard Route[ForkCall[None], farm.Fork]                             = "/forks/discard"
)
