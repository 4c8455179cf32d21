package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"slowlane/emulation/egress"
)

// maxTunnels is above what Chrome opens: it keeps 256 sockets for requests and
// as many for WebSockets.
const maxTunnels = 2048

// Resolver looks up the addresses of a host. *net.Resolver is one.
type Resolver = egress.Resolver

// Options configure a Proxy. The zero value works.
type Options struct {
	// Resolver looks up every name but localhost and those under it. The
	// default is the system's.
	Resolver Resolver
	// Dial connects to a resolved address or to the upstream proxy, and returns
	// when ctx ends. The default is a net.Dialer.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Closed refuses every connection until SetPolicy. Without it, all are made until then.
	Closed bool
	// Nets and Claimed are as in egress.Machine.
	Nets    []netip.Prefix
	Claimed func(owner string, addr netip.AddrPort) bool
	// Logger is told of failed connections. The default discards.
	Logger *slog.Logger
}

// Traffic is what a Proxy has carried since it started.
type Traffic struct {
	// Down and Up are the bytes delivered to Chrome and to servers.
	Down, Up int64
	// Served is how many of those went to or came from a host given to Serve.
	Served int64
	// Connections counts those that were made; Open, those that still stand.
	Connections, Open int
}

// Proxy is a SOCKS5 proxy on loopback. Its methods may be called concurrently.
type Proxy struct {
	// Fixed after construction.
	opts     Options
	listener net.Listener
	life     context.Context // ends with Close
	end      context.CancelFunc

	down, up                        wire
	downBytes, upBytes, servedBytes atomic.Int64
	gate                            atomic.Pointer[egress.Gate] // nil until SetPolicy
	running                         sync.WaitGroup

	mu          sync.Mutex // taken before a wire's
	shape       Shape
	changed     chan struct{}  // closed and replaced when shape changes
	covered     map[target]int // see Cover
	exposed     map[target]int // see Expose
	recounted   chan struct{}  // closed and replaced when covered or exposed changes
	tunnels     map[*tunnel]struct{}
	connections int
	sites       map[string]*site
	lookups     hostMap[*lookup]
	failures    hostMap[Failure]
	denials     hostMap[*egress.Denied] // by host and port
}

// Listen starts an unshaped proxy on a free port of 127.0.0.1.
func Listen(opts Options) (*Proxy, error) {
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the proxy: %w", err)
	}
	return start(l, opts, timerSlack), nil
}

func start(l net.Listener, opts Options, slack time.Duration) *Proxy {
	if opts.Resolver == nil {
		opts.Resolver = net.DefaultResolver
	}
	if opts.Dial == nil {
		opts.Dial = new(net.Dialer).DialContext
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	p := &Proxy{
		opts:     opts,
		listener: l,
		up:       wire{id: 1, slack: slack},
		down:     wire{slack: slack},
		changed:  make(chan struct{}),
		tunnels:  map[*tunnel]struct{}{},
		sites:    map[string]*site{},

		covered:   map[target]int{},
		exposed:   map[target]int{},
		recounted: make(chan struct{}),
	}
	p.life, p.end = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p
}

// Addr returns the host and port that the proxy listens on.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close cuts all connections, and returns when all the proxy's goroutines and
// the requests to its served hosts have ended. It may be called again.
func (p *Proxy) Close() error {
	p.mu.Lock()
	p.end()
	for t := range p.tunnels {
		t.cut(net.ErrClosed)
		reset(t.client)
	}
	p.mu.Unlock()
	err := p.listener.Close()
	p.running.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// SetShape changes the link, for open connections too. When it returns from
// going offline, they are all cut.
func (p *Proxy) SetShape(s Shape) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.Offline {
		for t := range p.tunnels {
			// One still in its handshake is refused when it names its target.
			if t.to != (target{}) {
				failure, _ := explain(t.to, errOffline)
				p.failures.put(t.to.host, failure)
				t.cut(errOffline)
			}
		}
	}
	p.shape = s
	p.down.set(s.lane(s.Down))
	p.up.set(s.lane(s.Up))
	close(p.changed)
	p.changed = make(chan struct{})
}

// Shape returns the shape in force.
func (p *Proxy) Shape() Shape {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shape
}

// Traffic returns the counts so far.
func (p *Proxy) Traffic() Traffic {
	p.mu.Lock()
	defer p.mu.Unlock()
	traffic := Traffic{
		Down:        p.downBytes.Load(),
		Up:          p.upBytes.Load(),
		Served:      p.servedBytes.Load(),
		Connections: p.connections,
	}
	for t := range p.tunnels {
		if t.server != nil {
			traffic.Open++
		}
	}
	return traffic
}

func (p *Proxy) accept() {
	for {
		c, err := p.listener.Accept()
		if err == nil {
			p.admit(c)
			continue
		}
		if p.life.Err() != nil {
			return
		}
		// Most likely out of file descriptors, which passes.
		p.opts.Logger.Warn("proxy cannot accept", "error", err)
		select {
		case <-time.After(100 * time.Millisecond):
		case <-p.life.Done():
		}
	}
}

func (p *Proxy) admit(c net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		reset(c)
		return
	}
	if len(p.tunnels) >= maxTunnels {
		p.opts.Logger.Warn("proxy refused a connection: too many are open", "limit", maxTunnels)
		reset(c)
		return
	}
	ctx, cancel := context.WithCancelCause(p.life)
	t := &tunnel{client: c, cancel: cancel}
	p.tunnels[t] = struct{}{}
	p.running.Go(func() {
		p.run(ctx, t)
		cancel(nil)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.tunnels, t)
		_ = c.Close()
	})
}
