// Package egress decides where a lease, or the farm on a user's behalf, may
// connect. It judges addresses after DNS, and connects to the very address that
// it judged, so a name cannot change its answer in between.
//
//	metadata, the farm's own ports, leases   always denied
//	loopback, link-local, private, reserved  denied unless Open or in Allow
//	all else                                 allowed
package egress

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// AgentPort is where a lease agent listens in its container or pod.
const AgentPort = 7701

// Policy is the rules. The zero value allows public addresses only.
type Policy struct {
	// Open allows every address that is not always denied.
	Open bool `json:"open,omitempty"`
	// Allow lists what may be reached although it is not public.
	Allow Rules `json:"allow,omitempty"`
	// Own lists the farm's own ports. Those that it has claimed on this machine
	// under the name Farm need not be listed.
	Own  Rules  `json:"own,omitempty"`
	Farm string `json:"farm,omitempty"`
	// Upstream, if set, carries every connection but those to Bypass.
	Upstream Upstream `json:"upstream,omitzero"`
	Bypass   Rules    `json:"bypass,omitempty"`
}

// Denied is a connection that the policy refuses. It never tells the address
// behind a name: that would map a network for someone who may not reach it.
type Denied struct {
	Host string
	Port uint16
	// What is the kind of place, such as "a private address".
	What string
	// Always means that no flag allows it.
	Always bool
}

func (d *Denied) Error() string {
	return fmt.Sprintf("the egress policy denies %s: %s", Rule{name: d.Host, port: d.Port}, d.Why())
}

// Why is the cause and the remedy, for a reader who knows the URL.
func (d *Denied) Why() string {
	if d.Always {
		return fmt.Sprintf("it is %s, which not even --allow-net allows", d.What)
	}
	why := fmt.Sprintf("it is %s; allow it with the farm's --allow-net %s", d.What, d.Host)
	if IsLocalName(d.Host) || d.Host == "127.0.0.1" || d.Host == "::1" {
		why += fmt.Sprintf(", or for a page on your own machine use --tunnel %d", d.Port)
	}
	return why
}

// judge says why addr, an address of host, may not be reached, or returns nil.
func (g *Gate) judge(host string, addr netip.Addr, port uint16) *Denied {
	forms := meanings(addr)
	for _, a := range forms {
		if what := g.forbidden(a, port); what != "" {
			return &Denied{host, port, what, true}
		}
	}
	if g.Open || g.Allow.hasName(host, port) || g.Allow.hasAddr(plain(addr), port) {
		return nil
	}
	for _, a := range forms {
		if what := internal(a); what != "" && !g.Allow.hasAddr(a, port) {
			return &Denied{host, port, what, false}
		}
	}
	return nil
}

// The places that are always denied.
const (
	whatMetadata = "a cloud metadata address"
	whatFarm     = "one of the farm's own ports"
	whatLease    = "a port of a lease"
)

func (g *Gate) forbidden(a netip.Addr, port uint16) (what string) {
	if within(metadata, a) {
		return whatMetadata
	}
	if g.Own.hasAddr(a, port) {
		return whatFarm
	}
	// Where containers have public addresses, the neighbours are on this one's subnet.
	if port == AgentPort && !g.Open && (internal(a) != "" || within(g.Nets, a)) {
		return whatLease
	}
	if a.IsLoopback() || slices.ContainsFunc(g.Nets, func(n netip.Prefix) bool { return n.Addr() == a }) {
		for _, at := range []netip.AddrPort{netip.AddrPortFrom(a, port), netip.AddrPortFrom(netip.IPv6Unspecified(), port)} {
			if g.Claimed(Leases, at) {
				return whatLease
			}
			if g.Farm != "" && g.Claimed(g.Farm, at) {
				return whatFarm
			}
		}
	}
	return ""
}

// judgeName applies the rules that need no address.
func (g *Gate) judgeName(host string, port uint16) *Denied {
	if slices.Contains(metadataNames, strings.TrimSuffix(host, ".")) {
		return &Denied{host, port, whatMetadata, true}
	}
	if g.Own.hasName(host, port) {
		return &Denied{host, port, whatFarm, true}
	}
	return nil
}

// judgeUnresolved is for a name that only the upstream proxy will resolve.
func (g *Gate) judgeUnresolved(host string, port uint16) *Denied {
	labels := strings.Split(strings.TrimSuffix(host, "."), ".")
	last := labels[len(labels)-1]
	// Some resolvers read 2130706433 and 0x7f.1 as addresses. No real top-level domain starts with a digit.
	if !validName(strings.TrimSuffix(host, ".")) || last[0] <= '9' {
		return &Denied{host, port, "neither a host name nor a plainly written address", true}
	}
	private := len(labels) == 1 || slices.Contains([]string{"internal", "local", "localdomain", "localhost", "arpa", "svc"}, last)
	if private && !g.Open && !g.Allow.hasName(host, port) {
		return &Denied{host, port, "a private name", false}
	}
	return nil
}
