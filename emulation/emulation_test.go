package emulation

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func parse(t testing.TB, text string) (c Conditions) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestNetworksResolveToTheirPublishedNumbers(t *testing.T) {
	for asked, want := range map[string]NetworkReport{
		`{"network": "Slow 3G"}`:                           {"Slow 3G", 400, 400, 2000, 0, false, "cdp", Outages{}},
		`{"network": "3g"}`:                                {"Slow 3G", 400, 400, 2000, 0, false, "cdp", Outages{}},
		`{"network": "fast_3G"}`:                           {"Fast 3G", 1440, 675, 562.5, 0, false, "cdp", Outages{}},
		`{"network": " slow-4g "}`:                         {"Slow 4G", 1440, 675, 562.5, 0, false, "cdp", Outages{}},
		`{"network": "4G"}`:                                {"4G", 4000, 3000, 170, 0, false, "cdp", Outages{}},
		`{"network": "Fast 4G"}`:                           {"Fast 4G", 8100, 1350, 165, 0, false, "cdp", Outages{}},
		`{"network": "Slow 4G", "network_engine": "LINK"}`: {"Slow 4G", 1600, 750, 150, 0, false, "link", Outages{}},
		`{"network": "wpt-3g", "jitter_ms": 20}`:           {"wpt-3g", 1600, 768, 300, 20, false, "link", Outages{}},
		`{"network": "offline"}`:                           {"Offline", 0, 0, 0, 0, true, "cdp", Outages{}},
		`{"network": "4G", "offline": true}`:               {"Offline", 0, 0, 0, 0, true, "cdp", Outages{}},
		`{"network": "Offline", "offline": false}`:         {"No Throttle", -1, -1, 0, 0, false, "cdp", Outages{}},
		`{"custom_network": {"download": 1000}}`:           {"Custom", 8, -1, 0, 0, false, "cdp", Outages{}},
		`{}`:                                               {"No Throttle", -1, -1, 0, 0, false, "cdp", Outages{}},
	} {
		p, err := parse(t, asked).Resolve(Host{})
		if got := p.Report().Network; err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", asked, got, err, want)
		}
	}
}

func TestBadConditionsNameTheRemedy(t *testing.T) {
	for asked, want := range map[string]string{
		`{"cpu_rate": 0}`:  "from 1 to 6",
		`{"cpu_rate": -1}`: "from 1 to 6",
		`{"cpu_rate": 7}`:  "--max-cpu-rate",
		`{"cpu_rate": 2, "cpu_tier": "low-tier-mobile"}`: "one of the two",
		`{"cpu_tier": "potato"}`:                         "mid-tier-mobile",
		`{"cpu_engine": "link"}`:                         "cdp or governor",
		`{"network": "5G"}`:                              "Slow 4G",
		`{"network": "wpt-2g", "network_engine": "cdp"}`: "network_engine to link",
		`{"custom_network": {"upload": 0}}`:              "Offline",
		`{"custom_network": {"download": -2}}`:           "-1 for no limit",
		`{"custom_network": {"latency": -1}}`:            "from 0 to 60000",
		`{"jitter_ms": 5}`:                               "network_engine to link",
		`{"device": "fridge"}`:                           "mobile",
		`{"viewport": {"width": 100}}`:                   "from 1 to 10000",
		`{"user_agent": "a\r\nX-Injected: 1"}`:           "printable",
		`{"locale": "not a locale"}`:                     "BCP 47",
		`{"timezone": "Mars/Olympus"}`:                   "IANA",
		`{"timezone": "Local"}`:                          "IANA",
		`{"geolocation": {"latitude": 91}}`:              "-90 to 90",
		`{"color_scheme": "blue"}`:                       "light or dark",
	} {
		_, err := parse(t, asked).Resolve(Host{})
		if e, ok := errors.AsType[*Error](err); !ok || !strings.Contains(e.Message+" "+e.Hint, want) {
			t.Errorf("%s: got %+v, want a mention of %q", asked, e, want)
		}
	}
}

func TestTiersFollowTheHost(t *testing.T) {
	for _, c := range []struct {
		tier        string
		index, rate float64
		warning     string
	}{
		{"mid-tier-mobile", 1850, 1.85, ""},
		{"low-tier-mobile", 2640, 10, ""}, // beyond the ceiling of cpu_rate
		{"mid-tier-mobile", 800, 1, "too slow"},
	} {
		p, err := Conditions{CPUTier: c.tier}.Resolve(Host{Index: c.index})
		if w := p.Report().Warning; err != nil || p.CPU.Rate != c.rate || !strings.Contains(w, c.warning) || (w == "") != (c.warning == "") {
			t.Errorf("%+v: got rate %g, warning %q, %v", c, p.CPU.Rate, w, err)
		}
	}
	low := Conditions{CPUTier: "low-tier-mobile"}
	tier, _ := Host{}.TierOf(low)
	p, err := low.Resolve(Host{Index: 2640}.WithRate(tier, TierRate{Rate: 8, Busy: true}))
	if err != nil || p.CPU.Rate != 8 || !strings.Contains(p.Report().Warning, "busy") {
		t.Errorf("a rate from a busy host gave %+v, %v", p, err)
	}
}

func TestAChangeReplacesOnlyWhatItNames(t *testing.T) {
	for _, c := range [][3]string{
		{`{"cpu_rate": 4, "network": "4G"}`, `{"cpu_rate": 2}`, `{"cpu_rate": 2, "network": "4G"}`},
		{`{"cpu_rate": 4}`, `{"cpu_tier": "low-tier-mobile"}`, `{"cpu_tier": "low-tier-mobile"}`},
		{`{"custom_network": {"latency": 9}, "offline": true}`, `{"network": "4G"}`, `{"network": "4G"}`},
		{`{"network": "4G"}`, `{"offline": true}`, `{"network": "4G", "offline": true}`},
		{`{"viewport": {"width": 9, "height": 9}, "locale": "de"}`, `{"device": "mobile"}`, `{"device": "mobile", "locale": "de"}`},
	} {
		if diff := cmp.Diff(parse(t, c[2]), parse(t, c[0]).With(parse(t, c[1]))); diff != "" {
			t.Errorf("%s with %s:\n%s", c[0], c[1], diff)
		}
	}
}

func TestCustomNetworkWinsAndSaysSo(t *testing.T) {
	p, err := parse(t, `{"network": "4G", "custom_network": {"latency": 9}}`).Resolve(Host{})
	if r := p.Report(); err != nil || r.Network.LatencyMs != 9 || !strings.Contains(r.Warning, "custom_network wins") {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestAResetAnswersInTheShortForm(t *testing.T) {
	data, _ := json.Marshal(Report{Status: StatusCleared})
	var back Report
	if err := json.Unmarshal(data, &back); err != nil || string(data) != `{"status":"emulation_cleared","cpu":"normal","network":"normal"}` || back.CPU.Rate != 1 {
		t.Errorf("wrote %s, read %+v, %v", data, back, err)
	}
}

func TestChangesAreIdempotentAndAnEmptyOneChangesNothing(t *testing.T) {
	conditions := rapid.Make[Conditions]()
	rapid.Check(t, func(t *rapid.T) {
		base, change := conditions.Draw(t, "base"), conditions.Draw(t, "change")
		if once := base.With(change); once.With(change) != once || base.With(Conditions{}) != base {
			t.Fatal("the conditions differ")
		}
	})
}

func FuzzResolve(f *testing.F) {
	f.Add(`{"cpu_rate": 4, "network": "Slow 4G", "device": "mobile", "locale": "de_DE", "timezone": "UTC"}`)
	f.Add(`{"custom_network": {"download": 1e3}, "network_engine": "link", "jitter_ms": 3, "viewport": {"width": 1, "height": 1}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var c Conditions
		if json.Unmarshal([]byte(text), &c) != nil {
			return
		}
		p, err := c.Resolve(Host{Index: 2000})
		if err != nil {
			if e, ok := errors.AsType[*Error](err); !ok || e.Hint == "" {
				t.Fatalf("an error with no hint: %v", err)
			}
		} else if _, err := json.Marshal(p.Report()); err != nil || p.CPU.Rate < 1 || !p.Network.Offline && p.Network.Download == 0 {
			t.Fatalf("resolved to %+v (%v)", p, err)
		}
	})
}
