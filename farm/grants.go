package farm

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"slowlane/emulation"
)

// CheckConditions refuses conditions that throttle, if c was not granted
// emulation. A device, a locale and the like need no grant.
func (c Caller) CheckConditions(asked emulation.Conditions) error {
	if !c.NoEmulation {
		return nil
	}
	p, err := emulation.Conditions{Network: asked.Network, CustomNetwork: asked.CustomNetwork, Offline: asked.Offline}.Resolve(emulation.Host{})
	if err != nil {
		return err
	}
	if p.Network.Throttled() || asked.JitterMs != nil && *asked.JitterMs > 0 || asked.CPURate != nil && *asked.CPURate > 1 || asked.CPUTier != "" {
		return ErrEmulationDisabled
	}
	return nil
}

// ErrEmulationDisabled refuses a throttle to a token that was not granted emulation.
var ErrEmulationDisabled = Errorf(http.StatusForbidden, "emulation_disabled", "this token may not throttle the CPU or the network").
	WithHint(`The admin grants it with slowlane token create --allow-emulation. Without it, ask for cpu_rate 1 and network "No Throttle".`)

// CheckSteps refuses steps that run a script, if that is withheld from c.
func (c Caller) CheckSteps(steps []Step) error {
	for i, step := range steps {
		if err := c.CheckEval(); err != nil && step.Action == "eval" {
			return StepError(i, step.Action, err)
		}
	}
	return nil
}

// CheckEval refuses to run the caller's JavaScript in a page, if that is withheld from c.
func (c Caller) CheckEval() error {
	if c.NoEval {
		return Errorf(http.StatusForbidden, "eval_disabled", "this token may not run scripts in a page").
			WithHint("Read the page with observe, or ask the admin for a token made without --no-eval.")
	}
	return nil
}

// CheckCDP refuses raw CDP, if that is withheld from c. CDP runs scripts, so it goes with eval.
func (c Caller) CheckCDP() error {
	if c.NoCDP || c.NoEval || c.ViewOnly {
		return Errorf(http.StatusForbidden, "cdp_disabled", "this token may not use raw CDP").
			WithHint("Drive the session with steps, or ask the admin for a token made without --no-cdp and --no-eval.")
	}
	return nil
}

// ErrViewOnly refuses what a view key may not do.
var ErrViewOnly = Errorf(http.StatusForbidden, "view_only", "this key may only watch the session").WithHint("Ask its owner for the live_url.")

// CheckObserve keeps a viewer to what leaves the page alone and shows no stored
// secret: no cookies, headers or bodies, and no file.
func (c Caller) CheckObserve(req ObserveRequest) error {
	harmless := []string{"screenshot", "text", "tabs", "logs", "errors", "network_waterfall", "vitals", "performance", "actions"}
	// Cursors can be guessed, and these two may continue a reply that a viewer could not ask for.
	continues := req.Cursor != "" && (req.What == "network_waterfall" || req.What == "screenshot")
	if c.ViewOnly && (continues || !slices.Contains(harmless, req.What) || req.Secrets || req.FullPage || req.Target != "") {
		return ErrViewOnly
	}
	return nil
}

// LongestTTL is how long a session of the caller under ctx may live.
func (s *Service) LongestTTL(ctx context.Context) time.Duration {
	return min(s.MaxTTL, cmp.Or(Seconds(CallerOf(ctx).Quotas.MaxTTLS), s.MaxTTL))
}
