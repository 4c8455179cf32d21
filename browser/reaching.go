package browser

import (
	"context"
	"net/http"

	"github.com/coder/websocket"

	"slowlane/browser/reach"
	"slowlane/emulation/tunnel"
	"slowlane/farm"
	"slowlane/farm/agent"
)

func (a *Agent) startReaching() {
	a.sites = reach.New(a.browser)
	a.onClose(a.sites.Close)
	handle(a, agent.Rules, func(context.Context, agent.None) (farm.RulesReply, error) { return a.sites.Rules(), nil })
	handle(a, agent.SetRules, func(ctx context.Context, req farm.RulesRequest) (farm.RulesReply, error) {
		if err := a.sites.SetRules(ctx, req.Rules); err != nil {
			return farm.RulesReply{}, err
		}
		a.branchNetwork.EmptyCache()
		return farm.RulesReply{Rules: a.sites.Rules().Rules}, nil // It is too soon to warn.
	})
	serveSocket(a, agent.Tunnel, func(w http.ResponseWriter, r *http.Request, _ agent.None) {
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			return // Accept has answered.
		}
		_ = a.sites.Attach(a.life, tunnel.OverWebSocket(socket)) // Its holder connects again.
	})
}
