package browser

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"slowlane/browser/chrome"
	"slowlane/farm"
	"slowlane/farm/agent"
)

// guard lets only the holder of the lease's secret in.
func (a *Agent) guard(next http.Handler) http.Handler {
	want := []byte("Bearer " + a.Secret)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			a.fail(w, farm.Errorf(http.StatusUnauthorized, farm.CodeUnauthorized, "this is not the lease's secret").WithHint("Call the farm's API."))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// serve answers a POST of JSON at route.
func serve[In, Out any](a *Agent, route agent.Route[In, Out], call func(context.Context, In) (Out, error)) {
	a.routes.HandleFunc("POST "+route.Path(), func(w http.ResponseWriter, r *http.Request) {
		var in In
		body := http.MaxBytesReader(w, r.Body, agent.MaxMessage)
		if err := json.NewDecoder(body).Decode(&in); err != nil {
			a.fail(w, farm.Invalid("the lease agent cannot read the call: %v", err).WithHint("Run the same version of Slowlane in the farm and its image."))
			return
		}
		out, err := call(r.Context(), in)
		if err != nil {
			a.fail(w, err)
			return
		}
		reply, err := json.Marshal(out)
		if err != nil {
			a.fail(w, err)
			return
		}
		if !slices.Contains(unredacted, route.Path()) {
			reply = a.secrets.Load().JSON(reply, pageContent...)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(reply)
	})
}

var (
	// unredacted are the calls that redact for themselves, or whose purpose is the secret. The replies of
	// all others are redacted here, so that nothing beyond the lease has to.
	unredacted = []string{agent.Observe.Path(), agent.ForkObserve.Path(), agent.State.Path(), agent.TakeRecording.Path()}
	// pageContent are the members of a reply that were asked for as the page has them, and the address
	// that an audit's next run needs.
	pageContent = []string{"value", "snapshot", "jpeg", "thumbnail", "tab_url"}
)

// handle is serve for a call on the lease. The call counts as activity, and its
// context ends with the lease.
func handle[In, Out any](a *Agent, route agent.Route[In, Out], call func(context.Context, In) (Out, error)) {
	serve(a, route, func(ctx context.Context, in In) (out Out, err error) {
		defer a.clock.busy()()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(a.life, cancel)()
		if err = a.life.Err(); err == nil {
			out, err = call(ctx, in)
		}
		if errors.Is(err, chrome.ErrClosed) {
			a.endWith(farm.EndCrashed)
		}
		if err != nil && a.life.Err() != nil {
			a.mu.Lock()
			defer a.mu.Unlock()
			err = farm.ErrEnded(a.sessionID, a.ending().reason)
		}
		return out, err
	})
}

func (a *Agent) fail(w http.ResponseWriter, err error) {
	e := *farm.AsError(err)
	e.Message, e.Hint = a.secrets.Load().Text(e.Message), a.secrets.Load().Text(e.Hint)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.Status)
	_ = json.NewEncoder(w).Encode(e)
}

// controlRoutes work before Chrome is up and after it is gone.
func (a *Agent) controlRoutes() {
	serve(a, agent.Check, a.check)
	serve(a, agent.Ending, func(context.Context, agent.None) (string, error) { return a.ending().reason, nil })
	serve(a, agent.End, func(ctx context.Context, req agent.EndRequest) (agent.None, error) {
		a.endWith(req.Reason)
		a.tellOnce.Do(func() { close(a.told) })
		select {
		case <-a.cleaned:
		case <-ctx.Done():
		}
		return agent.None{}, nil
	})
}

// check is the worker's long poll.
func (a *Agent) check(ctx context.Context, req agent.CheckRequest) (agent.Status, error) {
	a.clock.check(0)
	a.refresh() // for changes that no call and no new target has announced
	timeout := time.After(farm.Seconds(req.WaitS))
	for waiting := true; ; {
		a.mu.Lock()
		status, changed := a.status, a.changed
		a.mu.Unlock()
		if status.EndReason != "" {
			a.tellOnce.Do(func() { close(a.told) })
		}
		if !waiting || status.Seq > req.After || status.EndReason != "" {
			return status, nil
		}
		select {
		case <-changed:
		case <-timeout:
			waiting = false
		case <-ctx.Done():
			return status, ctx.Err()
		}
	}
}

// serveSocket answers the handshake of a WebSocket with join, which returns when its client has left.
func serveSocket[Options any](a *Agent, socket agent.Socket[Options], join func(http.ResponseWriter, *http.Request, Options)) {
	a.routes.HandleFunc("GET "+string(socket), func(w http.ResponseWriter, r *http.Request) {
		var options Options
		if err := farm.DecodeQuery(r.URL.Query(), &options); err != nil {
			a.fail(w, err)
			return
		}
		a.relays.Add(1)
		defer a.relays.Done()
		join(w, r, options)
	})
}
