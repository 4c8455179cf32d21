package node

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"slowlane/emulation/egress"
	"slowlane/farm"
	"slowlane/internal/wait"
	"slowlane/pool/kubernetes"
	"slowlane/queue"
)

const (
	ownPortsEvery  = 10 * time.Second
	peerKeptFor    = time.Minute
	ownPortsWithin = 2 * time.Second
	// dockerHost is what a container calls its host. Docker Desktop leads it to the host's loopback.
	dockerHost = "host.docker.internal"
)

// ownPorts knows where the farm's parts listen, so that no page reaches them.
type ownPorts struct {
	// Fixed after construction.
	n        *Node
	id       string
	open     bool
	services []string // HOST:PORT of what this process connects to
	fronts   []string // HOST:PORT on servers that other sites may share, denied by name alone

	mu       sync.Mutex
	resolved map[string][]netip.Addr // the last good lookup of each service
	redisAt  string
	peers    []queue.Peer
}

// watchOwnPorts claims this process's ports on its machine, tells the farm's
// other processes of them, and follows the addresses of Redis and the like.
func (n *Node) watchOwnPorts(ctx context.Context, policy egress.Policy) (*ownPorts, error) {
	for _, addr := range n.listening {
		release, err := egress.Claim(policy.Farm, addr.String())
		if err != nil {
			return nil, err
		}
		n.onClose(release)
	}
	o := &ownPorts{n: n, id: farm.NewID("peer"), open: policy.Open, resolved: map[string][]netip.Addr{}}
	o.findServices(policy.Upstream)
	o.refresh(ctx)
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	watching.Go(func() {
		for wait.Sleep(ctx, ownPortsEvery) {
			o.refresh(ctx)
		}
	})
	n.onClose(func() {
		stop()
		watching.Wait()
		if !n.ownRedis() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = n.store.SetPeer(ctx, o.id, queue.Peer{}, 0) // Else it lapses.
		}
	})
	return o, nil
}

func (o *ownPorts) findServices(upstream egress.Upstream) {
	o.services = queue.Addresses(o.n.redisURL)
	if upstream.Set() {
		o.services = append(o.services, upstream.Addr())
	}
	if u, err := url.Parse(os.Getenv("DOCKER_HOST")); err == nil && u.Scheme == "tcp" {
		o.services = append(o.services, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "2375")))
	}
	if host := os.Getenv("KUBERNETES_SERVICE_HOST"); host != "" {
		o.services = append(o.services, net.JoinHostPort(host, cmp.Or(os.Getenv("KUBERNETES_SERVICE_PORT"), "443")))
	}
	if u, err := url.Parse(kubernetes.ServerURL(o.n.kube.config)); err == nil && u.Host != "" {
		o.services = append(o.services, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")))
	}
	for _, address := range []string{o.n.publicURL, o.n.apiURL} {
		u, err := url.Parse(address)
		if err != nil || u.Host == "" {
			continue
		}
		if port := u.Port(); port != "" && port != "80" && port != "443" {
			o.services = append(o.services, u.Host)
		} else {
			o.fronts = append(o.fronts, net.JoinHostPort(u.Hostname(), "80"), net.JoinHostPort(u.Hostname(), "443"))
		}
	}
}

// refresh keeps what it knew of anything that does not answer.
func (o *ownPorts) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, ownPortsWithin)
	defer cancel()
	var asking sync.WaitGroup
	defer asking.Wait()
	for _, service := range o.services {
		asking.Go(func() {
			host, _, _ := net.SplitHostPort(service)
			if addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host); err == nil {
				o.mu.Lock()
				defer o.mu.Unlock()
				o.resolved[service] = addrs
			}
		})
	}
	if o.n.ownRedis() { // No other process shares a private Redis.
		return
	}
	_ = o.n.store.SetPeer(ctx, o.id, queue.Peer{Ports: o.listeners(), Worker: o.n.worker, Open: o.open}, peerKeptFor)
	if at := o.n.store.ServerAddress(ctx); at != "" {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.redisAt = at
	}
}

// listeners is where this process is reached from outside its network
// namespace. Inside, its claims cover it.
func (o *ownPorts) listeners() (rules egress.Rules) {
	for _, addr := range o.n.listening {
		at := addr.(*net.TCPAddr).AddrPort()
		port := strconv.Itoa(int(at.Port()))
		rules = withPort(rules, port, dockerHost)
		switch {
		case at.Addr().Unmap().IsUnspecified():
			rules = withPort(rules, port, outerAddresses()...)
		case !at.Addr().IsLoopback():
			rules = withPort(rules, port, at.Addr().String())
		}
	}
	return rules
}

// now returns the ports that are denied, and what the farm's processes say of themselves.
func (o *ownPorts) now(ctx context.Context) (egress.Rules, []queue.Peer) {
	if !o.n.ownRedis() {
		ctx, cancel := context.WithTimeout(ctx, ownPortsWithin)
		defer cancel()
		if peers, err := o.n.store.Peers(ctx); err == nil {
			o.mu.Lock()
			o.peers = peers
			o.mu.Unlock()
		}
	}
	rules := o.listeners()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, p := range o.peers {
		rules = append(rules, p.Ports...)
	}
	// A Redis in a container says its own address, which here is another's if it is loopback.
	if at, err := netip.ParseAddrPort(o.redisAt); err == nil && !at.Addr().IsLoopback() {
		rules = withPort(rules, strconv.Itoa(int(at.Port())), at.Addr().String())
	}
	for _, service := range slices.Concat(o.services, o.fronts) {
		host, port, _ := net.SplitHostPort(service)
		rules = withPort(rules, port, host)
		for _, a := range o.resolved[service] {
			// What answers on loopback may listen on every address of this machine.
			rules = withPort(rules, port, a.String())
			if a.IsLoopback() {
				rules = withPort(rules, port, append(outerAddresses(), "127.0.0.0/8", "::1", dockerHost)...)
			}
		}
	}
	return rules, o.peers
}

// withPort adds a rule for each host on one port, and passes over what is no host.
func withPort(rules egress.Rules, port string, hosts ...string) egress.Rules {
	for _, host := range hosts {
		var r egress.Rule
		if r.UnmarshalText([]byte(net.JoinHostPort(host, port))) == nil && !slices.Contains(rules, r) {
			rules = append(rules, r)
		}
	}
	return rules
}

// outerAddresses are this machine's, but for loopback.
func outerAddresses() (hosts []string) {
	for _, n := range egress.LocalNets() {
		if !n.Addr().IsLoopback() {
			hosts = append(hosts, n.Addr().String())
		}
	}
	return hosts
}
