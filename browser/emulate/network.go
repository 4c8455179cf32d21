package emulate

import (
	"slices"

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/emulation/link"
	"slowlane/farm"
)

// shapeLink gives the lease's proxy its part of the network conditions. The caller holds mu.
func (e *Emulator) shapeLink() {
	proxy := e.browser.Proxy()
	if proxy == nil {
		return
	}
	shape := e.sharedShape()
	if n := e.state.profile.Network; n.Engine == emulation.EngineLink {
		shape = link.Shape{
			Down: n.Download, Up: n.Upload, RTT: farm.Millis(n.LatencyMs),
			Jitter: farm.Millis(n.JitterMs), Seed: n.JitterSeed, Offline: n.Offline,
		}
	}
	if e.lifted {
		shape = link.Shape{Offline: shape.Offline}
	}
	shape.Offline = shape.Offline || e.outages.down
	proxy.SetShape(shape)
}

// sharedShape is the proxy's part of the cdp engine. Chrome gives the whole bandwidth to each frame and
// worker, and none of its throttle to some requests. The proxy knows no tabs, so it goes by the fastest.
func (e *Emulator) sharedShape() link.Shape {
	var networks []emulation.Network
	for t := range e.targets {
		if t.Type == chrome.TypePage && !t.Private {
			networks = append(networks, e.state.profileOf(t.TabID).Network)
		}
	}
	if networks == nil {
		networks = append(networks, e.state.profile.Network)
	}
	for _, p := range e.pins {
		if p.Network.Set {
			networks = append(networks, p.Network)
		}
	}
	networks = slices.DeleteFunc(networks, func(n emulation.Network) bool { return n.Offline })
	shape := link.Shape{Offline: e.state.offline()}
	for i, n := range networks {
		if i == 0 {
			shape.Down, shape.Up, shape.Floor = max(n.Download, 0), max(n.Upload, 0), farm.Millis(n.LatencyMs)
		}
		shape.Down, shape.Up, shape.Floor = faster(shape.Down, n.Download), faster(shape.Up, n.Upload), min(shape.Floor, farm.Millis(n.LatencyMs))
	}
	return shape
}

// faster compares two rates, of which 0 or less is unlimited.
func faster(a, b float64) float64 {
	if min(a, b) <= 0 {
		return 0
	}
	return max(a, b)
}

// offline reports whether no tab at all may reach the network.
func (s state) offline() bool {
	for _, tab := range s.tabs {
		if !tab.profile.Network.Offline {
			return false
		}
	}
	return s.profile.Network.Offline
}

// throughCDP reports whether Chrome itself holds the network back. Offline is
// no speed, so it cannot stack with the link, and Chrome names it best.
func throughCDP(n emulation.Network) bool {
	return n.Offline || n.Throttled() && n.Engine == emulation.EngineCDP
}

func wantNetwork(lease func(emulation.Network) params) func(emulation.Profile, params) params {
	return func(p emulation.Profile, client params) params {
		if !p.Network.Set {
			return client
		}
		return lease(p.Network)
	}
}

func networkParams(n emulation.Network) params {
	return params{"offline": n.Offline, "latency": n.LatencyMs, "downloadThroughput": n.Download, "uploadThroughput": n.Upload}
}

// withClientOffline is the lease's network, taken offline if a raw client asked for that with command s or
// one that sets the same state. A lease that only has a speed says nothing against it.
func (a *applied) withClientOffline(n emulation.Network, s *setting) emulation.Network {
	for other, wishes := range a.wishes {
		// A client that only tells the page that it is offline must not cut its requests.
		relevant := other.network && (other.method != stateMethod || s.method == stateMethod)
		if n.Set && relevant && len(wishes) > 0 && asksOffline(wishes[len(wishes)-1].params) {
			n.Offline = true
		}
	}
	return n
}

func asksOffline(client params) bool {
	rules, _ := client["matchedNetworkConditions"].([]any)
	return client["offline"] == true || slices.ContainsFunc(rules, func(r any) bool {
		rule, _ := r.(params)
		return rule["offline"] == true && rule["urlPattern"] == ""
	})
}
