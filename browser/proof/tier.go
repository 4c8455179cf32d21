package proof

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	"github.com/chromedp/cdproto/cdp"
	cdpemulation "github.com/chromedp/cdproto/emulation"

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/internal/median"
)

//go:embed index.js
var indexScript string

// searchRounds is how many rates are tried, for a second each.
const searchRounds = 5

// Throttler is what a search needs of a lease's conditions.
type Throttler interface {
	Pin(cdp.BrowserContextID, emulation.Profile) (unpin func())
	// Borrow lets use set the governor's rate, and then puts the lease's own back.
	Borrow(use func(govern func(rate float64) error) error) error
}

// SearchRate finds the rate at which an engine makes b score a tier's index, starting from a guess. The
// ratio of two indexes is not that rate: a slowed thread also finds its caches cold, and its code not yet compiled.
// The result is below 1 on a host that is slower than the tier.
func SearchRate(ctx context.Context, b *chrome.Browser, t Throttler, engine string, index, guess float64) (rate float64, err error) {
	p, err := openProbe(ctx, b, func(id cdp.BrowserContextID) func() { return t.Pin(id, emulation.None()) })
	if err != nil {
		return 0, err
	}
	defer p.close()
	err = t.Borrow(func(govern func(float64) error) error {
		// A new renderer scores a third less on garbage until its heap has grown, which slowed rounds
		// would not live to see.
		if _, err := p.measure(ctx, indexScript); err != nil {
			return err
		}
		throttle := govern
		if engine == emulation.EngineCDP {
			throttle = func(rate float64) error {
				return chrome.Do(ctx, p.tab, cdpemulation.SetCPUThrottlingRate, cdpemulation.SetCPUThrottlingRateParams{Rate: rate})
			}
		}
		rate, err = search(index, guess, func(rate float64) (float64, error) {
			if err := throttle(rate); err != nil {
				return 0, err
			}
			return p.measure(ctx, indexScript)
		})
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("searching for a tier's rate: %w", err)
	}
	return rate, nil
}

// search goes by the median of the rates that its tries imply, so that one disturbed second does not decide.
func search(index, guess float64, score func(rate float64) (float64, error)) (float64, error) {
	var implied []float64
	for range searchRounds {
		rate := min(max(guess, 1), emulation.HighestCPURate)
		got, err := score(rate)
		if err != nil {
			return 0, err
		}
		implied = append(implied, rate*got/index)
		slices.Sort(implied)
		guess = median.Of(implied)
	}
	return farm.Round(min(guess, emulation.HighestCPURate), 2), nil
}
