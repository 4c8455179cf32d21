package pool

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/session"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/wait"
)

// toyCluster has a few cores and agents without a Chrome. pool/kubernetes and
// e2e/kube test the same on a real node, which is one node and not in CI.
type toyCluster struct {
	addr string

	mu           sync.Mutex
	cores        float64
	protocol     int
	node         string             // where the next agent goes
	shares       map[string]float64 // by agent, as are nodes
	nodes        map[string]string
	calibrations int
}

func newToyCluster(t *testing.T, cores float64, warm int, warmFor time.Duration) (*toyCluster, *browsers) {
	c := &toyCluster{cores: cores, protocol: agent.Protocol, node: "a", shares: map[string]float64{}, nodes: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(5 * time.Millisecond) // A real check waits for news.
		c.mu.Lock()
		defer c.mu.Unlock()
		var reply any = agent.Status{Protocol: c.protocol, Seq: 1}
		if r.URL.Path == agent.Calibrate.Path() {
			c.calibrations++
			reply = 1000 * c.calibrations
		}
		_ = json.NewEncoder(w).Encode(reply)
	}))
	t.Cleanup(server.Close)
	c.addr = server.Listener.Addr().String()
	b := newBrowsers(c, "wrk_test", warm, 2, slog.New(slog.DiscardHandler))
	b.place = Place{WarmShare: 0.5, WarmFor: warmFor}
	t.Cleanup(func() { b.close(true) })
	b.open(nil, false)
	awaitWarm(t, b, warm)
	return c, b
}

func (c *toyCluster) with(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *toyCluster) Start(ctx context.Context, spec Spec) (string, error) {
	if spec.Share == 0 {
		spec.Share = 0.5
	}
	for placed, full := false, (&Delay{Reason: farm.Invalid("full"), NoRoom: true}); ; {
		c.with(func() {
			if placed = c.cores >= spec.Share; placed {
				c.cores, c.shares[spec.ID], c.nodes[spec.ID] = c.cores-spec.Share, spec.Share, c.node
			}
		})
		if placed {
			return c.addr, nil
		}
		spec.Delayed(full)
		if !wait.Sleep(ctx, 5*time.Millisecond) {
			return "", full
		}
	}
}

func (c *toyCluster) Stop(_ context.Context, id string) error {
	c.with(func() {
		c.cores += c.shares[id]
		delete(c.shares, id)
	})
	return nil
}

func (c *toyCluster) Node(id string) (node string) {
	c.with(func() { node = c.nodes[id] })
	return node
}

func (*toyCluster) Describe(context.Context) (Place, error)  { return Place{}, nil }
func (*toyCluster) List(context.Context) ([]Found, error)    { return nil, nil }
func (*toyCluster) Fate(context.Context, string) *farm.Error { return nil }

func awaitWarm(t *testing.T, b *browsers, want int) {
	t.Helper()
	ft.Eventually(t, func() error {
		if warm, _ := b.state(); warm != want {
			return fmt.Errorf("%d are warm, not %d", warm, want)
		}
		return nil
	})
}

func mustTake(t *testing.T, b *browsers, share float64) agent.Ref {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), ft.Patience)
	defer cancel()
	taken, err := b.takeShare(ctx, share, func(*Delay) {})
	ft.Must(t, err)
	return taken.ref
}

func TestALeaseGetsAnAgentOfAtLeastItsShare(t *testing.T) {
	c, b := newToyCluster(t, 8, 1, 0)
	large, small := mustTake(t, b, 1), mustTake(t, b, 0.25)
	c.with(func() {
		if c.shares[large.ID] != 1 || c.shares[small.ID] != 0.5 {
			t.Errorf("want a new agent and the warm one, got %v and %v cores", c.shares[large.ID], c.shares[small.ID])
		}
	})
}

func TestWarmAgentsMakeRoomAndComeBack(t *testing.T) {
	_, b := newToyCluster(t, 1, 2, 0)
	b.discard(mustTake(t, b, 1).ID)
	awaitWarm(t, b, 2)
}

func TestAFullClusterIsWaitedForUntilTheQueueTimesOut(t *testing.T) {
	_, b := newToyCluster(t, 0, 0, 0)
	if first, err := b.launch(t.Context()); first != nil || err != nil {
		t.Fatalf("a worker could not join: %v", err)
	}
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	_, err := b.takeShare(ctx, 1, func(*Delay) { giveUp() })
	early, late := &session.Record{StartBy: time.Now().Add(time.Hour)}, &session.Record{StartBy: time.Now()}
	if !mayWaitLonger(early, err) || mayWaitLonger(late, err) || mayWaitLonger(early, farm.Invalid("no delay")) {
		t.Errorf("wrong for %v", err)
	}
}

func TestEachNodeIsCalibratedOnce(t *testing.T) {
	c, b := newToyCluster(t, 8, 0, 0)
	var got []float64
	for _, node := range []string{"a", "b", "a", "b"} {
		c.with(func() { c.node = node })
		index, err := b.nodeIndex(t.Context(), mustTake(t, b, 1))
		ft.Must(t, err)
		got = append(got, index)
	}
	if fmt.Sprint(got) != "[1000 2000 1000 2000]" {
		t.Errorf("got %v", got)
	}
}

func TestOldAndSurplusWarmAgentsGo(t *testing.T) {
	c, _ := newToyCluster(t, 8, 1, 200*time.Millisecond)
	ft.Eventually(t, func() (err error) {
		c.with(func() {
			if len(c.nodes) < 2 || len(c.shares) != 1 {
				err = fmt.Errorf("%d were started and %d run", len(c.nodes), len(c.shares))
			}
		})
		return err
	})

	_, b := newToyCluster(t, 8, 0, 0)
	extra, err := b.launch(t.Context())
	ft.Must(t, err)
	b.mu.Lock()
	b.offer(launched{browser: extra})
	b.mu.Unlock()
	awaitWarm(t, b, 0)
}

func TestAgentsOfOtherVersions(t *testing.T) {
	c, b := newToyCluster(t, 8, 0, 0)
	running := mustTake(t, b, 1)
	c.with(func() { c.protocol = agent.Protocol - 1 })
	if _, err := b.launch(t.Context()); !farm.HasCode(err, "agent_incompatible") {
		t.Errorf("an old agent was taken for a new lease: %v", err)
	}
	running.Protocol = agent.OldestProtocol // as in a record from before the upgrade
	_, err := agent.Extend.Call(t.Context(), running, agent.ExtendRequest{})
	ft.Must(t, err)

	running.Protocol = agent.Protocol + 1
	if _, err := agent.Extend.Call(t.Context(), running, agent.ExtendRequest{}); !farm.HasCode(err, "agent_incompatible") || !strings.Contains(err.Error(), fmt.Sprint("protocol ", running.Protocol)) {
		t.Errorf("a newer agent gave %v", err)
	}
	_, err = agent.End.Call(t.Context(), running, agent.EndRequest{})
	ft.Must(t, err)
}
