// Package live shows a lease's screen to people, and takes their input.
//
//	Chrome --screencast--> cast --newest frame--> viewer --WebSocket--> page
//	Chrome <-------------- hands <--------------- viewer <------------- page
//
// Nothing runs while nobody watches, and Chrome never waits for a viewer.
package live

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/target"

	"slowlane/browser/chrome"
	"slowlane/browser/emulate"
	"slowlane/browser/interact"
	"slowlane/farm"
	"slowlane/internal/clip"
)

// lookEvery is how often the tabs are looked at. Chrome announces no change of title.
const lookEvery = 250 * time.Millisecond

// Driver is the part of interact.Driver that a person's input goes through.
type Driver interface {
	Run(context.Context, farm.StepsRequest) (farm.StepsReply, error)
	OpenDialog(tabID int) *farm.StepDialog
	AnswerDialog(tabID int, accept bool, text *string)
	Touched(ctx context.Context, tabID int, at *farm.Point) (interact.Touched, error)
	Entered(ctx context.Context, tabID int, target string) (value string, secret bool, err error)
}

// Options are what a Stage works on.
type Options struct {
	Browser  *chrome.Browser
	Emulator *emulate.Emulator
	Driver   func() Driver
}

// Stage is one lease's live view, which all its viewers share.
type Stage struct {
	Options
	wake chan struct{}

	// doorMu orders joining and leaving. It is taken before mu.
	doorMu sync.Mutex
	stop   func() // ends follow and waits for it

	// mu is taken on the goroutine that reads from Chrome: never wait under it.
	mu      sync.Mutex
	viewers []*viewer
	cast    *cast // nil while no tab is shown
	state   []byte
	frame   []byte
	// pressed is when a person last clicked or typed. A tab that opens soon after is theirs.
	pressed time.Time
}

// New makes a stage, which does nothing until it has a viewer.
func New(o Options) *Stage { return &Stage{Options: o, wake: make(chan struct{}, 1)} }

func (s *Stage) join(v *viewer) error {
	s.doorMu.Lock()
	defer s.doorMu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	// Those who steer have seats of their own, so that a shared view_url cannot lock them out.
	alike := 0
	for _, other := range s.viewers {
		if other.steers == v.steers {
			alike++
		}
	}
	if alike == farm.MaxViewers {
		return farm.Errorf(http.StatusTooManyRequests, farm.CodeTooManyViewers, "%d are watching this session by such a link already", alike).
			WithHint("Close one of its live views.")
	}
	if s.viewers = append(s.viewers, v); len(s.viewers) == 1 {
		ctx, cancel := context.WithCancel(context.Background())
		var following sync.WaitGroup
		following.Go(func() { s.follow(ctx) })
		s.stop = func() { cancel(); following.Wait() }
	}
	v.offer(s.state, s.frame)
	signal(s.wake)
	return nil
}

func (s *Stage) leave(v *viewer) {
	s.doorMu.Lock()
	defer s.doorMu.Unlock()
	s.mu.Lock()
	s.viewers = slices.DeleteFunc(s.viewers, func(other *viewer) bool { return other == v })
	empty := len(s.viewers) == 0
	s.mu.Unlock()
	if empty {
		s.stop()
	}
}

// publish hands every viewer the newest state or frame; nil leaves one as it is. It needs mu.
func (s *Stage) publish(state, frame []byte) {
	if state != nil {
		s.state = state
	}
	if frame != nil {
		s.frame = frame
	}
	for _, v := range s.viewers {
		v.offer(state, frame)
	}
}

// follow keeps the screencast on the tab in use, and the viewers told of its state.
func (s *Stage) follow(ctx context.Context) {
	defer s.show(nil)
	tick := time.NewTicker(lookEvery)
	defer tick.Stop()
	for known := s.Browser.Tabs(); ; {
		tabs := s.Browser.Tabs()
		s.adoptPopup(known, tabs)
		known = tabs
		s.show(s.inUse(tabs))
		s.noteFailure(ctx)
		s.look(ctx, tabs)
		select {
		case <-tick.C:
		case <-s.wake:
		case <-ctx.Done():
			return
		}
	}
}

// adoptPopup switches to a tab that a person's click has just opened, as their own browser would.
func (s *Stage) adoptPopup(known, tabs []*chrome.Target) {
	s.mu.Lock()
	shown, recent := s.cast, time.Since(s.pressed) < 3*time.Second
	s.mu.Unlock()
	for _, tab := range tabs {
		if shown != nil && recent && tab.OpenerID == shown.tab.ID && !slices.Contains(known, tab) {
			s.Browser.SetActive(tab)
		}
	}
}

// inUse is the active tab. A raw client makes no tab active, and most leave the first one blank for one of their own.
func (s *Stage) inUse(tabs []*chrome.Target) *chrome.Target {
	active, err := s.Browser.Tab(0)
	if err != nil {
		return nil
	}
	if active.TabID == 1 && active.URL() == "about:blank" && s.Browser.RawClients.Load() > 0 && len(tabs) > 0 {
		return tabs[len(tabs)-1]
	}
	return active
}

// show moves the screencast to tab, or ends it for nil. Only follow calls it.
func (s *Stage) show(tab *chrome.Target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cast != nil && s.cast.tab == tab {
		return
	}
	if s.cast != nil {
		s.cast.end()
	}
	s.cast, s.frame = nil, nil
	if tab != nil {
		s.cast = s.startCast(tab)
	} else if len(s.viewers) == 0 {
		s.state = nil
	}
}

// noteFailure asks, once after each load, whether the tab shows Chrome's error page. That is blank in the headless shell.
func (s *Stage) noteFailure(ctx context.Context) {
	s.mu.Lock()
	shown := s.cast
	isDue := shown != nil && !shown.loading && !shown.judged
	if isDue {
		shown.judged = true
	}
	s.mu.Unlock()
	if !isDue {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 4*lookEvery) // An error page is never busy.
	defer cancel()
	tree, err := shown.tab.FrameTree(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	shown.failed = err == nil && tree.Frame.UnreachableURL != ""
}

// look publishes the state if it has changed.
func (s *Stage) look(ctx context.Context, tabs []*chrome.Target) {
	now, err := cdp.Call(ctx, s.Browser.Root(), target.GetTargets, target.GetTargetsParams{})
	if err != nil {
		return // the lease is ending, or nobody watches
	}
	state := farm.LiveState{Tabs: []farm.TabInfo{}}
	s.mu.Lock()
	shown := s.cast
	state.Viewers = len(s.viewers)
	if shown != nil {
		state.TabID, state.Loading, state.Crashed, state.Failed = shown.tab.TabID, shown.loading, shown.tab.Crashed(), shown.failed
	}
	s.mu.Unlock()
	for _, tab := range tabs {
		if i := slices.IndexFunc(now.TargetInfos, func(info *target.Info) bool { return info.TargetID == tab.ID }); i >= 0 {
			info := now.TargetInfos[i]
			state.Tabs = append(state.Tabs, farm.TabInfo{
				ID:      tab.TabID,
				URL:     clip.Chars(s.Browser.Secrets.Text(info.URL), 4000),
				Title:   clip.Chars(s.Browser.Secrets.Text(info.Title), 200),
				Current: tab.TabID == state.TabID,
			})
		}
	}
	state.Emulation = s.Emulator.Report(state.TabID)
	if shown != nil {
		state.Dialog = s.Driver().OpenDialog(state.TabID)
	}
	message := encode(farm.LiveEvent{Type: "state", State: &state})
	s.mu.Lock()
	defer s.mu.Unlock()
	if string(message) != string(s.state) {
		s.publish(message, nil)
		if shown != nil {
			shown.settleSoon() // A new device or a new renderer need not paint by itself.
		}
	}
}

func encode(e farm.LiveEvent) []byte {
	data, _ := json.Marshal(e) // wire types always encode
	return data
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
