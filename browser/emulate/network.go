package emulate

import (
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
	shape := link.Shape{Offline: e.state.offline()}
	if n := e.state.profile.Network; n.Engine == emulation.EngineLink {
		shape = link.Shape{
			Down: n.Download, Up: n.Upload, RTT: farm.Millis(n.LatencyMs),
			Jitter: farm.Millis(n.JitterMs), Seed: n.JitterSeed, Offline: n.Offline,
		}
	}
	if e.lifted {
		shape = link.Shape{Offline: shape.Offline}
	}
	proxy.SetShape(shape)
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
