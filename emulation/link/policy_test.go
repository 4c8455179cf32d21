package link

import (
	"context"
	"net/netip"
	"slices"
	"testing"

	"slowlane/emulation/egress"
)

func TestThePolicyBindsEveryConnection(t *testing.T) {
	withRig(t, Shape{}, func(t *testing.T, r *rig) {
		r.opts.Closed, r.opts.Nets, r.opts.Claimed = true, []netip.Prefix{}, func(string, netip.AddrPort) bool { return false }
		var touched []string
		answer := addrs("10.0.0.1", "192.0.2.1")
		r.lookUp = func(_ context.Context, host string) ([]netip.Addr, error) {
			touched = append(touched, host)
			return answer, nil
		}
		r.reach = func(_ context.Context, addr string) error {
			touched = append(touched, addr)
			return nil
		}
		defer r.Serve("probe.localhost", sayHost)()
		must(r.through("probe.localhost:80"))
		if _, err := r.through("shop.test:80"); err == nil || touched != nil {
			t.Fatalf("before the policy: %v, touching %v", err, touched)
		}

		r.SetPolicy(egress.Policy{Allow: must(egress.ParseRules("shop.test:8080"))})
		must(r.through("probe.localhost:80"))
		must(r.through("shop.test:80"))
		answer = addrs("10.0.0.1")
		r.FlushDNS()
		if _, err := r.through("shop.test:80"); err == nil {
			t.Error("a name that now has a private address was reached")
		}
		must(r.through("shop.test:8080"))
		if want := []string{"shop.test", "192.0.2.1:80", "shop.test", "10.0.0.1:8080"}; !slices.Equal(touched, want) {
			t.Errorf("touched %v, want %v", touched, want)
		}
		if d, ok := r.Denied("SHOP.test", "80"); !ok || d.What != "a private address" {
			t.Errorf("the refusal is %+v", d)
		}

		answer = addrs("192.0.2.1")
		r.FlushDNS()
		must(r.through("shop.test:80"))
		if d, ok := r.Denied("shop.test", "80"); ok {
			t.Errorf("%v outlived a success", d)
		}
	})
}
