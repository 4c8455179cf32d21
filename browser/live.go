package browser

import (
	"net/http"

	"slowlane/browser/live"
	"slowlane/farm/agent"
)

func (a *Agent) liveRoutes() {
	stage := live.New(live.Options{
		Browser: a.browser, Emulator: a.emulator,
		Driver: func() live.Driver { return a.driver }, // which starts after this
	})
	serveSocket(a, agent.Live, func(w http.ResponseWriter, r *http.Request, options agent.LiveOptions) {
		defer a.clock.busy()() // Watching is activity.
		if err := stage.Serve(a.life, w, r, options.Steer); err != nil {
			a.fail(w, err)
		}
	})
}
