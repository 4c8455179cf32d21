package farm

import (
	"cmp"
	"context"
	"strings"
	"testing"

	"slowlane/emulation"
)

func FuzzOnlyAKeyThatWasShownOpensASession(f *testing.F) {
	r := &Record{Key: "THEKEYOFTHESESSION", Caller: Caller{Owner: "a", TokenID: "tok_opener"}}
	keysOf := func(tokenID string) (string, string) {
		return r.Keys(WithCaller(context.Background(), Caller{TokenID: tokenID}))
	}
	for _, tokenID := range []string{"", "tok_opener", "tok_other"} {
		key, view := keysOf(tokenID)
		for seed, wantView := range map[string]bool{key: false, view: true} {
			if holder, viewOnly, ok := r.holderOf(seed); !ok || holder != tokenID || viewOnly != wantView {
				f.Errorf("%s is of %q, view %t, %t", seed, holder, viewOnly, ok)
			}
			f.Add(seed)
		}
		f.Add("k" + view[1:])
	}
	f.Add("")
	f.Add("..")
	f.Fuzz(func(t *testing.T, offered string) {
		holder, viewOnly, ok := r.holderOf(offered)
		if key, view := keysOf(holder); ok != (offered == key && !viewOnly || offered == view && viewOnly) {
			t.Errorf("%q opens the session: %t", offered, ok)
		}
	})
}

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
		if Decode(data, &asked) != nil || (Caller{NoEmulation: true}).CheckConditions(asked) != nil {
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
		var req StepsRequest
		if err := cmp.Or(Decode(data, &req), req.Validate(), Caller{NoEval: true}.CheckSteps(req.Steps)); err != nil {
			if e := AsError(err); e.Status >= 500 || e.Hint == "" {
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
