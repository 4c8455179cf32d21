package browser

import (
	"context"
	"errors"
	"fmt"

	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/agent"
)

type driving struct {
	driver *interact.Driver
}

func (a *Agent) startDriving() {
	a.driver = interact.New(a.browser, interact.Options{
		Dir:        a.Dir,
		Events:     a.observer,
		Conditions: func(tab *chrome.Target) emulation.Profile { return a.emulator.Profile(tab.TabID) },
	})
	a.onClose(a.driver.Close)
	handle(a, agent.Steps, func(ctx context.Context, req farm.StepsRequest) (farm.StepsReply, error) {
		a.emulator.Use(nil)
		return a.driver.Run(ctx, req)
	})
}

// loadFirst opens url in the first tab. A page that fails or is slow leaves a
// good session, so it is a warning and not an error.
func (a *Agent) loadFirst(ctx context.Context, url string) (warning string, err error) {
	a.browser.Secrets.LearnURL(url)
	a.emulator.Use(nil)
	loading, cancel := context.WithTimeout(ctx, firstLoadWithin)
	defer cancel()
	switch err := a.driver.Load(loading, url); {
	case ctx.Err() != nil || errors.Is(err, chrome.ErrClosed):
		return "", errors.Join(ctx.Err(), err)
	case loading.Err() != nil:
		return fmt.Sprintf("url was still loading after %s", firstLoadWithin), nil
	case err != nil:
		return "url " + err.Error(), nil
	}
	if err := a.driver.Blocked(0); err != nil {
		return "url opened a dialog as it loaded: " + err.Error(), nil
	}
	return "", nil
}
