// Package intercept is the one place where a lease's HTTP is seen. It lies beyond the link, so what it
// answers or edits still crosses the slow network.
//
//	Chrome --SOCKS--> link --> intercept --------------> next router --> site
//	                           trust, credentials,       tunnel,
//	                           rules, hosts, replay      egress policy
//
// A connection is opened up only as far as its host needs:
//
//	nothing is asked of the host     bytes pass, and Chrome judges the certificate
//	only its certificate is special  TLS ends here, and the bytes within it pass
//	credentials or rules may apply   each request is forwarded, on one connection for each of Chrome's
//	it is being recorded             the same
//	it is replayed                   each request is answered here, and no connection leaves
package intercept

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"slowlane/emulation/egress"
	"slowlane/emulation/intercept/replay"
	"slowlane/emulation/link"
	"slowlane/farm"
)

// Options are what an Interceptor works with.
type Options struct {
	// Key is one that the browser trusts.
	Key *Key
	// Next leads to the sites.
	Next link.Router
	// Causes is told why requests failed.
	Causes *Causes
	// Pages lists the addresses that the browser's tabs show or are loading. They are no third parties.
	Pages func() []string
	// CatchUp returns when Pages and Bind have heard of every navigation that the browser has begun.
	CatchUp func(context.Context)
	// Floor, if set, gives the least time that a request takes, within which a server's own time does not show.
	Floor func() time.Duration
}

// Interceptor is a link.Router that applies a Config. It may be used concurrently.
type Interceptor struct {
	// Fixed after construction.
	Options
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	// plan is replaced, under mu, and never changed.
	plan atomic.Pointer[plan]
	// held counts the bytes of the bodies that rules are editing.
	held atomic.Int64
	// failure is the first rule that could not be followed.
	failure atomic.Pointer[farm.Error]

	mu sync.Mutex
}

// New returns an Interceptor that asks nothing of any host. The caller closes it.
func New(o Options) *Interceptor {
	i := &Interceptor{Options: o}
	i.life, i.end = context.WithCancel(context.Background())
	i.plan.Store(&plan{trust: &trust{}})
	return i
}

// Close cuts the connections that were opened up, and waits for all that served them.
func (i *Interceptor) Close() {
	i.mu.Lock()
	i.end()
	i.mu.Unlock()
	i.running.Wait()
}

// Configure puts c in force, before the first connection. It refuses a mapped host that the egress policy denies.
func (i *Interceptor) Configure(ctx context.Context, c Config) error {
	p, err := newPlan(c)
	if err != nil {
		return err
	}
	for from, to := range p.hosts {
		if p.player != nil || to.Port == 0 && from.Port == 0 { // The policy may allow some ports, so each connection is judged.
			continue
		}
		to = p.hosts.Lookup(from)
		_, err := i.Next.Route(ctx, to.Host, to.Port)
		if denied, ok := errors.AsType[*egress.Denied](err); ok {
			return farm.Errorf(http.StatusUnprocessableEntity, farm.CodeEgressDenied, "hosts: %s is mapped to a place that is closed: %v", from.Host, denied).
				WithHint(farm.EgressHint)
		}
	}
	i.plan.Store(p)
	return nil
}

// Bind gives the page at address to the sites that have none yet.
func (i *Interceptor) Bind(address string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.plan.Store(i.plan.Load().boundTo(address))
}

// SetRules replaces all rules, and counts from zero. It returns a test for the hosts whose open connections
// pass as bytes, and must be cut for the rules to reach them.
func (i *Interceptor) SetRules(rules []farm.Rule) (unseen func(host string, port uint16) bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	before := i.plan.Load()
	after := *before
	after.rules = compile(rules)
	i.plan.Store(&after)
	return func(host string, port uint16) bool {
		for _, secure := range []bool{false, true} {
			if at := (origin{farm.Place{Host: host, Port: port}, secure}); after.readsHTTP(at) && !before.readsHTTP(at) {
				return true
			}
		}
		return false
	}
}

// Config is the one in force.
func (i *Interceptor) Config() Config { return i.plan.Load().config() }

// Hits counts what each rule has done.
func (i *Interceptor) Hits() (all []farm.RuleHits) {
	for _, r := range i.plan.Load().rules {
		all = append(all, r.counts())
	}
	return all
}

// Err is the first rule that could not be followed, whose request has failed, or nil.
func (i *Interceptor) Err() error {
	if failure := i.failure.Load(); failure != nil {
		return failure
	}
	return nil
}

// Route implements link.Router.
func (i *Interceptor) Route(ctx context.Context, host string, port uint16) (link.Route, error) {
	if i.plan.Load().unbound() {
		i.CatchUp(ctx)
	}
	p, place := i.plan.Load(), farm.Place{Host: host, Port: port}
	if p.player != nil {
		return i.replayRoute(p, place)
	}
	route, err := i.routeTo(ctx, place)
	p.noteUnreachable(place, err)
	// A rule may answer for a host that is down, but not for one that is denied.
	_, denied := errors.AsType[*egress.Denied](err)
	ruled, answered := p.ruled(place)
	if denied || !p.concerns(place) || err != nil && !ruled {
		return route, err
	}
	reachable := err == nil && !answered && !i.isGoneThirdParty(p, place)
	return link.Route{Detour: route.Detour, Dial: func(ctx context.Context) (net.Conn, error) {
		c := &connection{Interceptor: i, origin: origin{Place: place}, detour: route.Detour}
		if reachable {
			site, err := route.Dial(ctx)
			p.noteUnreachable(place, err)
			if err != nil && !ruled {
				return nil, err
			}
			c.keep(site, err)
		}
		return c.start(ctx)
	}}, nil
}

// replayRoute leads to a connection that ends here. Not even its name is looked up.
func (i *Interceptor) replayRoute(p *plan, place farm.Place) (link.Route, error) {
	at := origin{Place: place}
	if ruled, _ := p.ruled(place); !ruled && p.player.WasUnreachable(at.hostPort()) {
		return link.Route{}, replay.ErrFailed
	}
	return link.Route{Dial: func(ctx context.Context) (net.Conn, error) {
		return (&connection{Interceptor: i, origin: at}).start(ctx)
	}}, nil
}

func (p *plan) noteUnreachable(place farm.Place, err error) {
	if p.recorder != nil && err != nil && !errors.Is(err, context.Canceled) {
		p.recorder.NoteUnreachable(origin{Place: place}.hostPort())
	}
}

// Replayed tells how requests have matched the recording. It is nil without one.
func (i *Interceptor) Replayed() *farm.ReplayReport {
	if player := i.plan.Load().player; player != nil {
		return player.Report()
	}
	return nil
}

// MaskProblems are those of its recording, for a report that Replayed has given.
func (i *Interceptor) MaskProblems(report *farm.ReplayReport, uncaught int) []farm.Problem {
	return i.plan.Load().recording.MaskProblems(report, uncaught)
}

func (i *Interceptor) routeTo(ctx context.Context, place farm.Place) (link.Route, error) {
	to := i.plan.Load().hosts.Lookup(place)
	return i.Next.Route(ctx, to.Host, to.Port)
}

func (i *Interceptor) dial(ctx context.Context, place farm.Place) (net.Conn, error) {
	if i.plan.Load().player != nil { // for what is no HTTP
		return nil, replay.ErrMissed
	}
	route, err := i.routeTo(ctx, place)
	if err != nil {
		return nil, err
	}
	return route.Dial(ctx)
}

// spawn runs f unless the Interceptor has closed.
func (i *Interceptor) spawn(f func()) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.life.Err() != nil {
		return false
	}
	i.running.Go(f)
	return true
}
