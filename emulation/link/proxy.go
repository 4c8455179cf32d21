package link

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"slowlane/emulation/egress"
)

// maxCircuits is above what Chrome opens: it keeps 256 sockets for requests and
// as many for WebSockets.
const maxCircuits = 2048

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
	opts      Options
	*Entrance                 // the main one
	life      context.Context // ends with Close
	end       context.CancelFunc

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
	circuits    map[*circuit]struct{}
	connections int
	sites       map[string]*site
	lookups     hostMap[*lookup]
	asked       hostMap[time.Time] // see firstAsked
	failures    hostMap[Failure]
	denials     hostMap[*egress.Denied] // by host and port
}

// Listen starts an unshaped proxy on a free port of 127.0.0.1.
func Listen(opts Options) (*Proxy, error) {
	l, err := listenOnLoopback()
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
		up:       wire{id: 1, slack: slack},
		down:     wire{slack: slack},
		changed:  make(chan struct{}),
		circuits: map[*circuit]struct{}{},
		sites:    map[string]*site{},

		covered:   map[target]int{},
		exposed:   map[target]int{},
		recounted: make(chan struct{}),
	}
	p.life, p.end = context.WithCancel(context.Background())
	p.Entrance = p.open(l)
	return p
}

// Close cuts all connections, and returns when all the proxy's goroutines and
// the requests to its served hosts have ended. It may be called again.
func (p *Proxy) Close() error {
	p.mu.Lock()
	p.end()
	for t := range p.circuits {
		t.cut(net.ErrClosed)
		Reset(t.client)
	}
	p.mu.Unlock()
	p.running.Wait()
	return nil
}

// SetShape changes the link, for open connections too. When it returns from
// going offline, they are all cut.
func (p *Proxy) SetShape(s Shape) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.Offline {
		for t := range p.circuits {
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
	for t := range p.circuits {
		if t.server != nil {
			traffic.Open++
		}
	}
	return traffic
}
