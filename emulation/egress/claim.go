package egress

import (
	"fmt"
	"net/netip"
)

// Leases is the owner of the ports of every lease on a machine, whatever its farm.
const Leases = "lease"

// Claim tells every Gate on this machine that listeners' addresses belong to
// owner, which is Leases or a farm's id. Ports come and go with each lease, so
// no list that a lease was given would stay true. A claim ends with release, or
// with its process, however that dies.
func Claim(owner string, listening ...string) (release func(), err error) {
	var holds []func()
	release = func() {
		for _, letGo := range holds {
			letGo()
		}
	}
	for _, addr := range listening {
		var letGo func()
		at, err := netip.ParseAddrPort(addr)
		if err == nil {
			letGo, err = hold(claimName(owner, at))
		}
		if err != nil {
			release()
			return nil, fmt.Errorf("keep pages away from %s: %w", addr, err)
		}
		holds = append(holds, letGo)
	}
	return release, nil
}

func claimed(owner string, at netip.AddrPort) bool { return held(claimName(owner, at)) }

func claimName(owner string, at netip.AddrPort) string {
	host := "any"
	if a := plain(at.Addr()); !a.IsUnspecified() {
		host = fmt.Sprintf("%x", a.AsSlice())
	}
	return fmt.Sprintf("slowlane-port-%s-%s-%d", owner, host, at.Port())
}
