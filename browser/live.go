package browser

import (
	"net/http"

	"slowlane/browser/live"
	"slowlane/farm"
)

func (a *Agent) liveRoutes() {
	stage := live.New(live.Options{
		Browser: a.browser, Emulator: a.emulator,
		Driver: func() live.Driver { return a.driver }, // which starts after this
	})
	a.routes.HandleFunc("GET "+farm.AgentLive, func(w http.ResponseWriter, r *http.Request) {
		var options farm.AgentLiveOptions
		if err := farm.DecodeQuery(r.URL.Query(), &options); err != nil {
			a.fail(w, err)
			return
		}
		a.relays.Add(1)
		defer a.relays.Done()
		defer a.clock.busy()() // Watching is activity.
		if err := stage.Serve(a.life, w, r, options.Steer); err != nil {
			a.fail(w, err)
		}
	})
}
