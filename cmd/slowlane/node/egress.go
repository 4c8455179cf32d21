package node

import (
	"context"
	"slices"

	"github.com/spf13/pflag"

	"slowlane/emulation/egress"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/queue"
)

type egressSettings struct {
	allow, bypass []string
	upstream      string
	confine       bool
}

func (s *egressSettings) flags(f *pflag.FlagSet) {
	f.StringArrayVar(&s.allow, "allow-net", nil,
		"private places that pages may reach: addresses, CIDR ranges, hosts and *.domains, each with an optional :port, separated by commas")
	f.BoolVar(&s.confine, "confine", false, "keep the local driver's pages from private addresses, and its CDP clients from your files, as in a container")
	f.StringVar(&s.upstream, "upstream-proxy", "", "an http://, https:// or socks5:// proxy that pages connect through")
	f.StringArrayVar(&s.bypass, "upstream-bypass", []string{"127.0.0.0/8,::1"}, "what is reached without the upstream proxy, written as in --allow-net")
}

// policy is the part of the policy that the flags give.
func (s *egressSettings) policy() (p egress.Policy, err error) {
	const hint = "Write it as 10.0.0.0/8,staging.example,*.corp.example,localhost:3000."
	if p.Allow, err = egress.ParseRules(s.allow...); err != nil {
		return p, farm.Invalid("--allow-net: %v", err).WithHint(hint)
	}
	if p.Bypass, err = egress.ParseRules(s.bypass...); err != nil {
		return p, farm.Invalid("--upstream-bypass: %v", err).WithHint(hint)
	}
	if s.upstream != "" {
		if err := p.Upstream.UnmarshalText([]byte(s.upstream)); err != nil {
			return p, farm.Invalid("--upstream-proxy: %v", err).WithHint("Write it as http://USER:PASSWORD@HOST:3128 or socks5://HOST:1080.")
		}
	}
	return p, nil
}

func (n *Node) egressPolicy(ctx context.Context) (access.Egress, error) {
	policy, err := n.egress.policy()
	if err != nil {
		return access.Egress{}, err
	}
	if policy.Farm, err = n.store.FarmID(ctx); err != nil {
		return access.Egress{}, err
	}
	// The local driver's Chrome has the operator's rights in any case.
	policy.Open = n.worker && n.driver == "local" && !n.egress.confine
	own, err := n.watchOwnPorts(ctx, policy)
	if err != nil {
		return access.Egress{}, err
	}
	return access.Egress{Policy: policy, LocalFiles: policy.Open, Live: func(ctx context.Context) egress.Policy {
		now := policy
		var peers []queue.Peer
		now.Own, peers = own.now(ctx)
		if !n.worker && !n.egress.confine {
			now.Open = allOpen(peers)
		}
		return now
	}}, nil
}

// allOpen reports whether a lone API may fetch from private addresses. It has no
// driver, so it goes where every worker's pages go, and with no worker nowhere.
func allOpen(peers []queue.Peer) bool {
	return slices.ContainsFunc(peers, func(p queue.Peer) bool { return p.Worker }) &&
		!slices.ContainsFunc(peers, func(p queue.Peer) bool { return p.Worker && !p.Open })
}
