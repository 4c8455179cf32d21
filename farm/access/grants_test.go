package access

import (
	"cmp"
	"strings"
	"testing"

	"slowlane/emulation"
	"slowlane/farm"
)

// Whatever a token without the grant may ask for must resolve to no throttle, also as a change.
func FuzzConditionsWithoutTheGrantNeverThrottle(f *testing.F) {
	for _, seed := range []string{
		`{}`, `{"cpu_rate": 1, "network": "no_throttle", "device": "mobile"}`, `{"cpu_rate": 1.01}`, `{"cpu_tier": "mid-tier-mobile"}`, `{"jitter_ms": 1}`,
		`{"network": "Offline", "offline": false}`, `{"network": "3G", "custom_network": {"download": -1}}`, `{"custom_network": {"upload": 1}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var asked emulation.Conditions
		if farm.Decode(data, &asked) != nil || (Caller{NoEmulation: true}).CheckConditions(asked) != nil {
			return
		}
		for _, before := range []emulation.Conditions{{}, {NetworkEngine: emulation.EngineLink}} {
			if p, err := before.With(asked).Resolve(emulation.Host{Index: 5000}); err == nil && (p.CPU.Rate != 1 || p.Network.Throttled()) {
				t.Errorf("%s gives %+v", data, p)
			}
		}
	})
}

func FuzzStepsWithoutTheGrantRunNoScript(f *testing.F) {
	for _, seed := range []string{
		`{"steps": [{"action": "eval", "value": "1"}]}`, `{"steps": [{"action": "navigate", "value": " JavaScript:1"}]}`,
		`{"steps": [{"action": "tab_new", "value": "data:text/html,x"}]}`, `{"steps": [{"action": "navigate", "value": "https://a.example"}]}`,
		`{"steps": [{"action": "fill", "target": "e1", "value": 5}, {"action": "upload", "target": "e2", "files": [{"name": "a", "text": "b"}]}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var req farm.StepsRequest
		if err := cmp.Or(farm.Decode(data, &req), req.Validate(), Caller{NoEval: true}.CheckSteps(req.Steps)); err != nil {
			if e := farm.AsError(err); e.Status >= 500 || e.Hint == "" {
				t.Errorf("%q is refused with %+v", data, e)
			}
			return
		}
		for _, step := range req.Steps {
			url := strings.ToLower(string(step.Value))
			loads := (step.Action == "navigate" || step.Action == "tab_new") && url != "" && url != "about:blank"
			if step.Action == "eval" || loads && !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://") {
				t.Errorf("%+v passed", step)
			}
		}
	})
}
