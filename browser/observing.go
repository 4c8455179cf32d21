package browser

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"
	"time"

	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/browser/state"
	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/savedstate"
)

type observing struct {
	files    *observe.Files
	observer *observe.Observer
	keeper   *state.Keeper
}

func (a *Agent) startObserving() {
	a.files = observe.NewFiles(filepath.Join(a.Dir, "files"))
	a.observer = observe.New(a.browser, observe.Options{
		Files: a.files, Conditions: a.emulator.Report, Fidelity: a.monitor.Since,
		Client: a.sites.Client(func() (*chrome.Target, error) { return a.browser.Tab(0) }),
	})
	a.keeper = state.NewKeeper(a.browser)
	a.onClose(a.observer.Close)
	a.onClose(a.keeper.Close)

	handle(a, agent.Observe, func(ctx context.Context, req farm.ObserveRequest) (*farm.Observation, error) {
		return a.observer.Observe(ctx, a.driver, req)
	})
	handle(a, agent.State, a.captureState)
	// Collecting files is the farm's doing, and so does not keep a lease from idling.
	serve(a, agent.Files, a.awaitFiles)
	a.routes.HandleFunc("GET "+agent.FilePath("{id}"), a.serveFile)
	a.routes.HandleFunc("DELETE "+agent.FilePath("{id}"), func(_ http.ResponseWriter, r *http.Request) { a.files.Remove(r.PathValue("id")) })
}

func (a *Agent) conditionsChanged() { a.observer.ConditionsChanged() }

// rawClientLeft leaves downloads alone while another client may have chosen their place.
func (a *Agent) rawClientLeft() {
	if a.browser.RawClients.Load() == 0 {
		a.observer.ClaimDownloads()
	}
}

func (a *Agent) awaitFiles(ctx context.Context, req agent.FilesRequest) ([]farm.Artifact, error) {
	files, added := a.files.Waiting()
	if len(files) == 0 {
		select {
		case <-added:
			files, _ = a.files.Waiting()
		case <-time.After(farm.Seconds(req.WaitS)):
		case <-ctx.Done():
		case <-a.life.Done():
		}
	}
	if a.life.Err() != nil {
		if a.finishVideos() {
			if files, _ = a.files.Waiting(); len(files) > 0 {
				return files, nil
			}
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		return nil, farm.ErrEnded(a.sessionID, a.ending().reason)
	}
	return files, nil
}

func (a *Agent) serveFile(w http.ResponseWriter, r *http.Request) {
	file, err := a.files.Open(r.PathValue("id"))
	if err != nil {
		a.fail(w, err)
		return
	}
	defer file.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, file)
}

// captureWithin bounds saving a state, which a page's open transaction can hold up.
const captureWithin = 3 * time.Minute

func (a *Agent) captureState(ctx context.Context, _ agent.None) (reply agent.StateReply, err error) {
	ctx, cancel := context.WithTimeout(ctx, captureWithin)
	defer cancel()
	tab, err := a.browser.Tab(0)
	if err != nil {
		return reply, err
	}
	saved, warnings, err := a.keeper.Capture(ctx, tab)
	if err == nil {
		reply.Warnings = warnings
		reply.State, err = saved.Marshal()
	}
	if errors.Is(err, savedstate.ErrTooLarge) {
		err = savedstate.Refusal(err)
	}
	return reply, err
}

func (a *Agent) restoreState(ctx context.Context, data json.RawMessage) error {
	var saved savedstate.State
	if err := json.Unmarshal(data, &saved); err != nil {
		return savedstate.Refusal(err)
	}
	tab, err := a.browser.Tab(0)
	if err != nil {
		return err
	}
	return a.keeper.Restore(ctx, tab, &saved)
}
