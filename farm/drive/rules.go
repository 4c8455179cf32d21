package drive

import (
	"cmp"
	"context"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
)

// Rules tells what a session's rules have done.
func (c *Controls) Rules(ctx context.Context, sessionID string) (farm.RulesReply, error) {
	reply, _, err := call(ctx, c, sessionID, agent.Rules, agent.None{})
	return reply, err
}

// SetRules replaces a session's rules.
func (c *Controls) SetRules(ctx context.Context, sessionID string, req farm.RulesRequest) (farm.RulesReply, error) {
	if _, err := c.Sessions.Ready(ctx, sessionID); err != nil {
		return farm.RulesReply{}, err
	}
	if req.Rules == nil {
		return farm.RulesReply{}, farm.Invalid("rules is missing").WithHint("Give all of the session's rules from now on, or [] for none.")
	}
	if err := cmp.Or(farm.CheckRules(req.Rules), access.CallerOf(ctx).CheckRules(req.Rules)); err != nil {
		return farm.RulesReply{}, err
	}
	reply, _, err := call(ctx, c, sessionID, agent.SetRules, req)
	return reply, err
}
