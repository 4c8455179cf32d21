package node

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"slowlane/emulation/egress"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/internal/plaintext"
	"slowlane/queue"
)

type egressSettings struct {
	allow, bypass    []string
	upstream, siteCA string
	confine          bool
}

func (s *egressSettings) flags(f *pflag.FlagSet) {
	f.StringArrayVar(&s.allow, "allow-net", nil,
		"private places that pages may reach: addresses, CIDR ranges, hosts and *.domains, each with an optional :port, separated by commas")
	f.BoolVar(&s.confine, "confine", false, "keep the local driver's pages from private addresses, and its CDP clients from your files, as in a container")
	f.StringVar(&s.siteCA, "site-ca", "", "a PEM file of certificate authorities that all pages trust, beside Chrome's")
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

// authorities is the content of --site-ca.
func (s *egressSettings) authorities() (string, error) {
	if s.siteCA == "" {
		return "", nil
	}
	return ReadAuthorities("--site-ca", s.siteCA)
}

// ReadAuthorities reads the PEM file that a flag names.
func ReadAuthorities(flag, path string) (string, error) {
	file, err := os.Open(path)
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, farm.MaxCABytes+1))
	}
	if err != nil {
		return "", farm.Invalid("%s: %v", flag, err).WithHint("Name a PEM file that holds one or more certificates.")
	}
	text := string(plaintext.Decode(data))
	_, err = farm.ParseAuthorities(cmp.Or(text, "\n")) // An empty file is a mistake.
	return text, farm.At(err, "%s %s", flag, path)
}

func (n *Node) egressPolicy(ctx context.Context) (access.Egress, error) {
	policy, err := n.egress.policy()
	if err != nil {
		return access.Egress{}, err
	}
	siteCA, err := n.egress.authorities()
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
	return access.Egress{Policy: policy, LocalFiles: policy.Open, SiteCA: siteCA, Live: func(ctx context.Context) egress.Policy {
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
