package browser

import (
	"context"
	"encoding/json"

	"slowlane/farm"
)

type observing struct{}

func (a *Agent) startObserving() error { return nil }

func (a *Agent) rawClientLeft() {}

func (a *Agent) restoreState(context.Context, json.RawMessage) error {
	return farm.Invalid("this build cannot load saved states")
}

func (a *Agent) conditionsChanged() {}
