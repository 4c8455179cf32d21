package browser

import (
	"context"
	"encoding/json"

	"slowlane/browser/audit"
	"slowlane/browser/sourcemap"
	"slowlane/farm"
	"slowlane/farm/agent"
)

func (a *Agent) profileRoutes(measurer *audit.Measurer) {
	handle(a, agent.SupplyMaps, func(_ context.Context, files []farm.UploadFile) (agent.None, error) {
		maps, err := sourcemap.OpenSupplied(files)
		if err == nil {
			a.observer.Maps().Supply(maps)
			measurer.SupplyMaps(maps)
		}
		return agent.None{}, err
	})
	handle(a, agent.TakeRecording, func(context.Context, agent.None) (json.RawMessage, error) { return measurer.TakeRecording() })
	handle(a, agent.Profile, func(ctx context.Context, req farm.StepsRequest) (farm.StepsReply, error) {
		a.emulator.Use(nil)
		return measurer.Profile(ctx, audit.Session{Driver: a.driver, Requests: a.observer.Network(), Maps: a.observer.Maps()}, req)
	})
}
