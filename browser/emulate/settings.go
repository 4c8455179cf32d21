package emulate

import (
	_ "embed"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	cdpemulation "github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
	"slowlane/emulation"
)

// params are the parameters of a command that raw clients may send too. They are no cdproto structs,
// because a client's fields, known to cdproto or not, are merged with the lease's one by one.
type params = map[string]any

// A setting is one piece of Chrome's emulation state, with the command that sets it.
type setting struct {
	method string
	// aliases are other commands with which a client sets the same state.
	aliases []string
	// clearMethod, or else method, undoes the setting when sent with clear.
	clearMethod string
	clear       params
	// clearAlias is another command with which a client undoes it.
	clearAlias string
	// types are the targets on which the lease sets it; nil is all.
	types []string
	// network marks a command that needs the Network domain.
	network bool
	// internal marks a command that means something else when a client sends it.
	internal bool
	// accepts, if set, says whether a client's value is good, where Chrome would not.
	accepts func(client params) bool
	// want merges the lease's profile over what a raw client asked for, which
	// is nil if none did and may be modified. Nil means that nothing is set.
	want func(p emulation.Profile, client params) params
}

var (
	tabs = []string{chrome.TypePage}
	doms = []string{chrome.TypePage, chrome.TypeFrame}
)

const (
	metricsMethod = cdpemulation.CommandSetDeviceMetricsOverride
	stateMethod   = network.CommandOverrideNetworkState
)

// Deprecated and redirected commands, which cdproto leaves out.
const (
	oldNetworkMethod = "Network.emulateNetworkConditions"
	// NavigatorMethod sets navigator.platform.
	NavigatorMethod = "Emulation.setNavigatorOverrides"

	metricsAlias          = "Page.setDeviceMetricsOverride"
	clearMetricsAlias     = "Page.clearDeviceMetricsOverride"
	touchAlias            = "Page.setTouchEmulationEnabled"
	userAgentAlias        = "Network.setUserAgentOverride"
	geolocationAlias      = "Page.setGeolocationOverride"
	clearGeolocationAlias = "Page.clearGeolocationOverride"
)

// firstChromeWithRules is the first version on which we use
// Network.emulateNetworkConditionsByRule in place of the command it replaces.
const firstChromeWithRules = 145

// settings lists all that conditions set, for a Chrome of the given version.
func settings(fullVersion string, rules bool) []*setting {
	online := func() params { return networkParams(emulation.None().Network) }
	return []*setting{
		{method: cdpemulation.CommandSetCPUThrottlingRate, clear: params{"rate": 1}, types: doms, want: wantCPU},
		{
			// This sets the state of both that follow, so it goes first.
			method: oldNetworkMethod, network: true, clear: online(),
			want: wantNetwork(func(n emulation.Network) params {
				if rules || !throughCDP(n) {
					return nil
				}
				return networkParams(n)
			}),
		},
		{
			method: network.CommandEmulateNetworkConditionsByRule, network: true,
			clear: params{"offline": false, "matchedNetworkConditions": []any{}},
			want: wantNetwork(func(n emulation.Network) params {
				if !rules || !throughCDP(n) {
					return nil
				}
				rule := networkParams(n)
				rule["urlPattern"] = ""
				return params{"offline": n.Offline, "emulateOfflineServiceWorker": n.Offline, "matchedNetworkConditions": []any{rule}}
			}),
		},
		{
			// This only tells navigator.onLine and navigator.connection, so link uses it too.
			method: stateMethod, network: true, clear: online(),
			want: wantNetwork(func(n emulation.Network) params {
				if !rules || !n.Throttled() {
					return nil
				}
				return networkParams(n)
			}),
		},
		{
			method: metricsMethod, aliases: []string{metricsAlias},
			clearMethod: cdpemulation.CommandClearDeviceMetricsOverride, clearAlias: clearMetricsAlias, types: tabs, want: wantMetrics,
		},
		{
			method: cdpemulation.CommandSetTouchEmulationEnabled, aliases: []string{touchAlias},
			clear: params{"enabled": false}, types: doms, want: wantTouch,
		},
		{
			method: cdpemulation.CommandSetUserAgentOverride, aliases: []string{userAgentAlias}, clear: params{"userAgent": ""},
			want: func(p emulation.Profile, client params) params { return wantUserAgent(p, client, fullVersion) },
		},
		{
			method: runtime.CommandEvaluate, internal: true, clear: showAgent(""), types: []string{chrome.TypeSharedWorker, chrome.TypeServiceWorker},
			want: func(p emulation.Profile, _ params) params {
				if agent, _ := wantUserAgent(p, nil, fullVersion)["userAgent"].(string); agent != "" {
					return showAgent(agent)
				}
				return nil
			},
		},
		{
			method: cdpemulation.CommandSetLocaleOverride,
			want:   func(p emulation.Profile, client params) params { return single("locale", p.Locale, client) },
		},
		{
			method: cdpemulation.CommandSetTimezoneOverride, clear: params{"timezoneId": ""},
			// A session that has an override already gets no error for an unknown zone.
			accepts: func(client params) bool {
				zone, _ := client["timezoneId"].(string)
				_, err := emulation.Conditions{Timezone: zone}.Resolve(emulation.Host{})
				return err == nil
			},
			want: func(p emulation.Profile, client params) params { return single("timezoneId", p.Timezone, client) },
		},
		{
			method: cdpemulation.CommandSetGeolocationOverride, aliases: []string{geolocationAlias},
			clearMethod: cdpemulation.CommandClearGeolocationOverride, clearAlias: clearGeolocationAlias, types: tabs, want: wantGeolocation,
		},
		{method: cdpemulation.CommandSetEmulatedMedia, types: doms, want: wantMedia},
	}
}

func single(name, value string, client params) params {
	if value == "" {
		return client
	}
	return params{name: value}
}

// over returns lease's fields laid over client's.
func over(client, lease params) params {
	if client == nil {
		return lease
	}
	maps.Copy(client, lease)
	return client
}

func wantMetrics(p emulation.Profile, client params) params {
	v := p.Viewport
	if v == nil {
		return client
	}
	m := over(params{"deviceScaleFactor": 0, "mobile": false}, client)
	m["width"], m["height"], m["screenWidth"], m["screenHeight"] = v.Width, v.Height, v.Width, v.Height
	m["screenOrientation"] = params{"type": "portraitPrimary", "angle": 0}
	if v.Width > v.Height {
		m["screenOrientation"] = params{"type": "landscapePrimary", "angle": 0}
	}
	delete(m, "dontSetVisibleSize")
	if v.DeviceScaleFactor != nil {
		m["deviceScaleFactor"] = *v.DeviceScaleFactor
	}
	if v.Mobile != nil {
		m["mobile"] = *v.Mobile
	}
	return m
}

func wantTouch(p emulation.Profile, client params) params {
	switch {
	case p.Viewport == nil || p.Viewport.Touch == nil:
		return client
	case *p.Viewport.Touch:
		return params{"enabled": true, "maxTouchPoints": 5}
	}
	return nil
}

func wantUserAgent(p emulation.Profile, client params, fullVersion string) params {
	lease := params{}
	if d := p.Device; d != nil {
		major, _, _ := strings.Cut(fullVersion, ".")
		brands := func(version string) []params {
			return []params{{"brand": "Chromium", "version": version}, {"brand": "Google Chrome", "version": version}}
		}
		architecture, platform := "x86", "MacIntel"
		if d.Mobile {
			architecture, platform = "", "Linux armv81"
		}
		lease["userAgent"], lease["platform"] = strings.ReplaceAll(d.UserAgent, "{major}", major), platform
		lease["userAgentMetadata"] = params{
			"brands": brands(major), "fullVersionList": brands(fullVersion), "platform": d.Platform, "platformVersion": d.PlatformVersion,
			"architecture": architecture, "model": d.Model, "mobile": strings.Contains(d.UserAgent, "Mobile"),
		}
	}
	if p.UserAgent != "" {
		lease["userAgent"] = p.UserAgent
	}
	if p.Locale != "" {
		lease["acceptLanguage"] = p.Locale
		if language, _, regional := strings.Cut(p.Locale, "-"); regional {
			lease["acceptLanguage"] = p.Locale + "," + language
		}
	}
	if len(lease) == 0 {
		return client
	}
	return over(over(params{"userAgent": ""}, client), lease)
}

//go:embed worker_agent.js
var workerAgentScript string

func showAgent(userAgent string) params {
	quoted, _ := json.Marshal(userAgent)
	return params{"expression": "(" + strings.TrimRight(workerAgentScript, ";\n") + ")(" + string(quoted) + ")"}
}

func wantGeolocation(p emulation.Profile, client params) params {
	if g := p.Geolocation; g != nil {
		return params{"latitude": g.Latitude, "longitude": g.Longitude, "accuracy": g.AccuracyM}
	}
	return client
}

func wantMedia(p emulation.Profile, client params) params {
	if p.ColorScheme == "" {
		return client
	}
	const scheme = "prefers-color-scheme"
	features, _ := client["features"].([]any)
	features = slices.DeleteFunc(slices.Clone(features), func(f any) bool {
		feature, _ := f.(params)
		return feature["name"] == scheme
	})
	return over(client, params{"features": append(features, params{"name": scheme, "value": p.ColorScheme})})
}
