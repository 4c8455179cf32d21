package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"slowlane/browser/audit"
	"slowlane/browser/audit/lighthouse"
	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/savedstate"
)

// The files of a run, by the names that users get them under.
const (
	auditTrace = "trace.json"
	auditHAR   = "network.har"
)

// auditCopyWithin bounds copying a session's login, which a page's open transaction can hold up.
const auditCopyWithin = time.Minute

// auditTries bounds the loads of one run that the machine, and not the page, spoils.
const auditTries = 3

func (a *Agent) auditRoutes() {
	turn := make(chan struct{}, 1) // Chrome records one trace at a time, and runs would disturb each other
	measure := func(ctx context.Context, req agent.RunRequest, adjust func(*audit.Options)) (*farm.AuditRun, error) {
		select {
		case turn <- struct{}{}:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		defer func() { <-turn }()
		return a.audit(ctx, req, adjust)
	}
	handle(a, agent.Audit, func(ctx context.Context, req agent.RunRequest) (*farm.AuditRun, error) {
		defer debug.FreeOSMemory()
		for try := 1; ; try++ {
			run, err := measure(ctx, req, func(*audit.Options) {})
			if try == auditTries || !errors.Is(err, audit.ErrTraceIncomplete) && !errors.Is(err, audit.ErrNetworkChanged) {
				return run, err
			}
		}
	})
	a.sweepRoutes(measure)
}

// audit measures one load in a private context that has a tab's login and conditions, so that the
// session is left as it was, but for the tokens that the site replaces.
func (a *Agent) audit(ctx context.Context, req agent.RunRequest, adjust func(*audit.Options)) (*farm.AuditRun, error) {
	source, err := a.browser.Tab(req.TabID)
	if err != nil {
		return nil, err
	}
	if req.URL == "" && farm.CheckURL(source.URL()) != nil {
		return nil, farm.Errorf(http.StatusConflict, farm.CodeNoPage, "tab %d shows %.100s, which cannot be audited", source.TabID, source.URL()).
			WithHint("Navigate to an http(s) page first, or give a url.")
	}
	dir, err := os.MkdirTemp(a.Dir, "audit")
	if err != nil {
		return nil, withoutPath(err)
	}
	defer os.RemoveAll(dir)
	profile := a.emulator.Profile(source.TabID)
	conditions := profile.Report()
	o := audit.Options{
		URL: cmp.Or(req.URL, source.URL()), Warm: req.Cache == farm.CacheWarm, Headers: req.Headers, HeaderHosts: req.HeaderHosts,
		Timeout: time.Duration(req.TimeoutS) * time.Second, Comment: conditions.String(), Expect: *cmp.Or(req.Expect, &farm.Expect{}),
		Desktop: profile.Viewport == nil || profile.Viewport.Mobile == nil || !*profile.Viewport.Mobile,
	}
	if profile.Network.Engine == emulation.EngineLink {
		o.RoundTrip = farm.Seconds(profile.Network.LatencyMs / 1000)
	}
	if req.Engine == farm.EngineLighthouse {
		install, err := lighthouse.Find(ctx, a.Lighthouse)
		if err != nil {
			return nil, err
		}
		o.Engine = a.lighthouseEngine(install, lighthouse.Options{URL: o.URL, Desktop: o.Desktop, Timeout: o.Timeout, Dir: dir}, o.Expect)
	}
	if req.Artifacts {
		for name, w := range map[string]*io.Writer{auditTrace: &o.Trace, auditHAR: &o.HAR} {
			file, err := os.Create(filepath.Join(dir, name))
			if err != nil {
				return nil, withoutPath(err)
			}
			defer file.Close()
			*w = file
		}
	}
	adjust(&o)
	run, err := a.auditAs(ctx, source, profile, o, req.OwnLease)
	if err != nil {
		return nil, withoutPath(err)
	}
	if req.URL == "" {
		run.TabURL = o.URL
	}
	run.Metadata.Device, run.Metadata.Conditions = cmp.Or(conditions.Device, "none"), conditions
	if now := a.emulator.Profile(source.TabID); leaseWide(now) != leaseWide(profile) {
		run.Report.Warnings = append(run.Report.Warnings, "The session's CPU or network was changed during the run.")
	}
	if req.Artifacts {
		run.Report.Artifacts, err = a.keepAuditFiles(dir)
	}
	if err == nil && req.Artifacts && req.Filmstrip {
		err = a.keepFilmstrip(run)
	}
	return run, withoutPath(err)
}

// auditAs runs o with the login of source and under profile. alone says that nothing else uses the lease.
func (a *Agent) auditAs(ctx context.Context, source *chrome.Target, profile emulation.Profile, o audit.Options, alone bool) (run *farm.AuditRun, err error) {
	copying, cancel := context.WithTimeout(ctx, auditCopyWithin)
	defer cancel()
	login, warnings, err := a.keeper.Capture(copying, source)
	if err != nil {
		return nil, fmt.Errorf("copying the session's login: %w", err)
	}
	private, dispose, err := a.browser.NewPrivateContext(ctx)
	if err != nil {
		return nil, err
	}
	// Only the timed load is throttled, as far as the rest of the lease allows.
	untimed, none := profile, emulation.None()
	untimed.CPU = none.CPU
	if !profile.Network.Offline {
		untimed.Network = none.Network
	}
	defer a.emulator.Pin(private, untimed)()
	defer dispose()
	if !alone {
		copied := a.keeper.Follow(source, login, private, login)
		defer func() {
			if lost := copied.Close(ctx, true); lost != nil && run != nil {
				run.Report.Warnings = append(run.Report.Warnings, "A login that the page renewed may not have reached the session: "+lost.Error())
			}
		}()
	}
	var unthrottled error
	lift := func(lifted bool) {
		if alone {
			unthrottled = errors.Join(unthrottled, a.emulator.Lift(lifted))
		}
	}
	lift(true)
	defer lift(false)
	var fidelities []farm.Fidelity
	o.Timed = func() func() {
		began := time.Now()
		a.emulator.Pin(private, profile)
		lift(false)
		return func() {
			fidelities = append(fidelities, a.monitor.Since(began))
			a.emulator.Pin(private, untimed)
			lift(true)
		}
	}
	o.NewTab = func(ctx context.Context) (*chrome.Target, error) {
		tab, err := a.browser.NewTab(ctx, private)
		if err == nil {
			err = a.keeper.Restore(ctx, tab, login)
		}
		login = sessionStorageOf(login) // the rest is in the context now
		return tab, err
	}
	run, err = audit.Run(ctx, a.browser, o)
	if err = cmp.Or(err, unthrottled); err != nil {
		return nil, err
	}
	run.Metadata.Fidelity, run.Report.Warnings = farm.WorstFidelity(fidelities...), append(run.Report.Warnings, warnings...)
	return run, nil
}

func sessionStorageOf(s *savedstate.State) *savedstate.State {
	part := &savedstate.State{Version: s.Version}
	for _, o := range s.Origins {
		part.Origins = append(part.Origins, savedstate.Origin{Origin: o.Origin, SessionStorage: o.SessionStorage})
	}
	return part
}

// leaseWide is the part of a profile that a private context cannot be shielded from.
func leaseWide(p emulation.Profile) (throttles struct {
	rate  float64
	speed emulation.Speed
}) {
	if p.CPU.Engine == emulation.EngineGovernor {
		throttles.rate = p.CPU.Rate
	}
	throttles.speed = p.Network.Speed
	return throttles
}

// keepAuditFiles hands the files that a run left in dir to the farm.
func (a *Agent) keepAuditFiles(dir string) (kept []farm.AuditArtifact, err error) {
	for _, f := range []struct{ kind, name, contentType string }{
		{"trace", auditTrace, "application/json"}, {"har", auditHAR, "application/json"},
		{"lighthouse_json", lighthouse.JSONFile, "application/json"}, {"lighthouse_html", lighthouse.HTMLFile, "text/html; charset=utf-8"},
	} {
		file, err := os.Open(filepath.Join(dir, f.name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		artifact, err := a.files.Create(f.kind, f.name, f.contentType, func(w io.Writer) error {
			if strings.HasPrefix(f.kind, "lighthouse") {
				return lighthouse.Redact(w, file, &a.browser.Secrets)
			}
			_, err := io.Copy(w, file)
			return err
		})
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		kept = append(kept, farm.AuditArtifact{Kind: f.kind, ID: artifact.ID, SizeBytes: artifact.Bytes})
	}
	return kept, nil
}

// withoutPath drops the lease's path from a file error, since errors reach users.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("keeping the audit's files: %w", e.Err)
	}
	return err
}
