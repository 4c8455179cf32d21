package access

import (
	"net/http"
	"slices"
	"strings"

	"slowlane/emulation"
	"slowlane/farm"
)

// CheckConditions refuses conditions that throttle, if c was not granted
// emulation. A device, a locale and the like need no grant.
func (c Caller) CheckConditions(asked emulation.Conditions) error {
	if !c.NoEmulation {
		return nil
	}
	p, err := emulation.Conditions{Network: asked.Network, CustomNetwork: asked.CustomNetwork, Offline: asked.Offline, Outages: asked.Outages}.Resolve(emulation.Host{})
	if err != nil {
		return err
	}
	slowsNetwork := p.Network.Throttled() || asked.JitterMs != nil && *asked.JitterMs > 0
	slowsCPU := asked.CPUTier != "" || asked.CPURate != nil && *asked.CPURate > 1
	if slowsNetwork || slowsCPU {
		return farm.ErrEmulationDisabled
	}
	return nil
}

// CheckSteps refuses steps that run a script, if that is withheld from c.
func (c Caller) CheckSteps(steps []farm.Step) error {
	if c.NoEval {
		return farm.RefuseScripts(steps)
	}
	return nil
}

// CheckRules refuses rules that could put a script into a page, if running one is withheld from c.
func (c Caller) CheckRules(rules []farm.Rule) error {
	if i := slices.IndexFunc(rules, farm.Rule.MayAddScript); i >= 0 && c.NoEval {
		return farm.At(farm.ErrEvalDisabled.WithHint("This rule could put one there. Ask the admin for a token made without --no-eval."), "rules[%d]", i)
	}
	return nil
}

// CheckEval refuses to run the caller's JavaScript in a page, if that is withheld from c.
func (c Caller) CheckEval() error {
	if c.NoEval {
		return farm.ErrEvalDisabled
	}
	return nil
}

// CheckCDP refuses raw CDP, if that is withheld from c. CDP runs scripts, so it goes with eval.
func (c Caller) CheckCDP() error {
	if c.NoCDP || c.NoEval || c.ViewOnly {
		return farm.Errorf(http.StatusForbidden, farm.CodeCDPDisabled, "this token may not use raw CDP").
			WithHint("Drive the session with steps, or ask the admin for a token made without --no-cdp and --no-eval.")
	}
	return nil
}

// ErrViewOnly refuses what a view key may not do.
var ErrViewOnly = farm.Errorf(http.StatusForbidden, farm.CodeViewOnly, "this key may only watch the session").WithHint("Ask its owner for the live_url.")

// CheckObserve keeps a viewer to what leaves the page alone and shows no stored
// secret: no cookies, headers or bodies, and no file.
func (c Caller) CheckObserve(req farm.ObserveRequest) error {
	harmless := []string{"screenshot", "text", "tabs", "logs", "errors", "network_waterfall", "vitals", "performance", "actions"}
	// Cursors can be guessed, and these two may continue a reply that a viewer could not ask for.
	continues := req.Cursor != "" && (req.What == "network_waterfall" && !strings.HasPrefix(req.Cursor, farm.ViewersCursor) || req.What == "screenshot")
	if c.ViewOnly && (continues || req.SeesMore() || !slices.Contains(harmless, req.What)) {
		return ErrViewOnly
	}
	return nil
}
