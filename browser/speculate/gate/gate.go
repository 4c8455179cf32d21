package gate

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/cdp"

	"slowlane/browser/chrome"
	"slowlane/browser/speculate/cache"
	"slowlane/farm"
	"slowlane/internal/clip"
)

// Limits of a report.
const (
	maxListed = 100
	maxURL    = 1000
	maxMethod = 40
)

// closeWithin bounds the wait for tabs to go. The gate holds for longer.
const closeWithin = 10 * time.Second

// Gate holds back the writes of a browser context, or of one tab.
type Gate struct {
	// Context is the browser context that the gate is in.
	Context cdp.BrowserContextID

	// Fixed after construction.
	network        *Network
	scope          *Scope
	identity       string
	policy         *policy
	life           context.Context // ends as Close begins
	end            context.CancelFunc
	door           *door // nil for a tab's gate, as are the two below
	dispose, unpin func()
	tab            *chrome.Target // nil for a context's gate
	fresh          bool           // the tab was made for the gate

	misses  atomic.Int64
	closing sync.Once

	// mu is taken on the goroutine that reads from Chrome: never wait under it.
	mu     sync.Mutex
	opened time.Time // zero while the gate holds
	// begun has the latest writes that pages began while the gate held, by their network ids, in
	// two generations. A beacon may take its time to reach the gate.
	begun     [2]map[string]bool
	members   map[*chrome.Target]*member
	report    farm.GateReport
	listener  func(farm.GatedRequest)
	onceFor   cache.Request
	once      *cache.Response
	kept      []keptRead
	keptBytes int
	spared    []string
	passOnce  string // the address of a document that may load although it plainly acts
}

// holds reports whether a write that was made at that time is held back.
func (g *Gate) holds(at time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.opened.IsZero() || at.Before(g.opened)
}

// noteBegun remembers a write, if the gate holds.
func (g *Gate) noteBegun(networkID string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.opened.IsZero() {
		return
	}
	if g.begun[0] == nil || len(g.begun[0]) >= maxWaiting {
		g.begun = [2]map[string]bool{{}, g.begun[0]}
	}
	g.begun[0][networkID] = true
}

// stops reports whether a write was made while the gate held, whenever it arrives.
func (g *Gate) stops(r *request) bool {
	g.mu.Lock()
	begun := g.begun[0][r.NetworkID] || g.begun[1][r.NetworkID]
	g.mu.Unlock()
	return begun || g.holds(r.at)
}

// Open lets a tab's writes through from now on. Those that were held back are never sent.
// If it fails, the gate holds as before, and so Close closes the tab.
func (g *Gate) Open(ctx context.Context) error {
	if g.tab == nil || g.life.Err() != nil {
		return errors.New("only the gate of a tab can be opened, and only before it is closed")
	}
	// After this, every write that has begun is known.
	if err := g.flush(ctx); err != nil {
		return err
	}
	g.mu.Lock()
	before := g.opened
	if before.IsZero() {
		g.opened = time.Now()
	}
	g.mu.Unlock()
	err := g.release(ctx, func(*chrome.Target) bool { return true })
	if err != nil {
		g.mu.Lock()
		g.opened = before
		g.mu.Unlock()
	}
	return err
}

// Close disposes of a gated context, or closes the tabs of a gate that was never opened, and lets
// nothing out meanwhile. The tab of an opened gate stays. Close may be called again.
func (g *Gate) Close() {
	g.closing.Do(func() {
		n, held := g.network, g.holds(time.Now())
		ctx, cancel := context.WithTimeout(context.Background(), closeWithin)
		defer cancel()
		switch {
		case g.door != nil:
			g.end()
			g.door.shut()
			g.dispose()
			g.door.close()
			g.unpin()
		case held:
			g.closeTabs(ctx)
			g.end()
			_ = g.release(ctx, func(t *chrome.Target) bool { return t.Tab == nil })
		default:
			g.end()
		}
		g.dismiss(ctx)
		if !held && !g.fresh {
			n.remove(g)
			return
		}
		n.spawn(func() {
			select {
			case <-time.After(linger):
			case <-n.life.Done():
			}
			n.remove(g)
		})
	})
}

func (g *Gate) closeTabs(ctx context.Context) {
	for open := true; open && ctx.Err() == nil; { // Again, as a closing page may open another.
		open = false
		for _, t := range g.network.targetsOf(g) {
			if t.Type == chrome.TypePage && g.network.Browser.CloseTab(ctx, t) == nil {
				open = true
			}
		}
	}
}

// Report is what the gate has seen so far.
func (g *Gate) Report() farm.GateReport {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.report
	r.HeldBack, r.Sent = append([]farm.GatedRequest{}, r.HeldBack...), append([]farm.GatedRequest{}, r.Sent...)
	if g.door != nil {
		r.NetworkBytes = g.door.bytes.Load()
	}
	return r
}

// Listen tells f, in place of any earlier listener, of all that is held back or sent from now on,
// also when the report is full. f must neither wait nor call the gate.
func (g *Gate) Listen(f func(farm.GatedRequest)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.listener = f
}

func (g *Gate) count(change func(*farm.GateReport)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(&g.report)
}

func (g *Gate) record(r farm.GatedRequest) {
	if u, err := parseURL(r.URL); err == nil && u.User != nil {
		u.User = nil
		r.URL = u.String()
	}
	r.URL, r.Method = clip.Bytes(r.URL, maxURL), clip.Bytes(r.Method, maxMethod)
	g.count(func(report *farm.GateReport) {
		list, total := &report.HeldBack, &report.HeldBackCount
		if r.Outcome == farm.OutcomeSent || r.Outcome == farm.OutcomeAllowed {
			list, total = &report.Sent, &report.SentCount
		} else if r.Reason != farm.ReasonAnalytics {
			report.BlockedWrites++
		}
		*total++
		if len(*list) < maxListed {
			*list = append(*list, r)
		}
		if g.listener != nil {
			g.listener(r)
		}
	})
}

// admitSocket judges a WebSocket at the door, where only its host and port are known.
// One that is refused here has got past hold.js, and so is not in the report yet.
func (g *Gate) admitSocket(hostPort string) bool {
	for _, scheme := range []string{"ws", "wss"} {
		if g.policy.judge(http.MethodGet, scheme+"://"+hostPort+"/", nil).outcome == farm.OutcomeAllowed {
			return true
		}
	}
	g.record(farm.GatedRequest{
		Method: http.MethodGet, URL: "ws://" + hostPort, Channel: "websocket", Source: "page", Reason: farm.ReasonSocket, Outcome: farm.OutcomeBlocked,
	})
	return false
}
