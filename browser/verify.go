package browser

import (
	"context"

	"slowlane/browser/proof"
	"slowlane/farm"
	"slowlane/farm/agent"
)

func (a *Agent) verifyRoutes() {
	turn := make(chan struct{}, 1) // two at once would measure each other
	handle(a, agent.Verify, func(ctx context.Context, _ agent.None) (farm.Verification, error) {
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-ctx.Done():
			return farm.Verification{}, context.Cause(ctx)
		}
		defer a.emulator.HoldOutages()()
		return proof.Verify(ctx, a.browser, a.emulator, a.monitor)
	})
}
