// Package drivertest is the conformance suite that every pool.Driver passes.
package drivertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"testing"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/agent"
	ft "slowlane/internal/farmtest"
	"slowlane/pool"
)

// Subject is a driver under test.
type Subject struct {
	// New makes a driver for a farm, whose agents run the named Chrome.
	New func(t *testing.T, farmID, chrome string) pool.Driver
	// Leftovers lists what exists of an agent, found without the driver's help.
	Leftovers func(t *testing.T, agentID string) []string
	// Freeze stops an agent so that it cannot clean up after itself.
	Freeze func(t *testing.T, agentID string)
	// Sandbox is whether Chrome's sandbox must be on.
	Sandbox bool
}

const shell = "chromium-headless-shell"

// Start runs an agent that ends with the test, and waits for its Chrome.
func Start(t *testing.T, d pool.Driver) (agent.Ref, agent.Status, error) {
	ctx, cancel := context.WithTimeout(t.Context(), ft.Patience)
	defer cancel()
	ref := agent.Ref{ID: farm.NewID("agt"), Secret: rand.Text()}
	t.Cleanup(func() { ft.Must(t, d.Stop(context.Background(), ref.ID)) })
	var err error
	ref.Addr, err = d.Start(ctx, pool.Spec{Instance: pool.Instance{ID: ref.ID, Worker: "wrk_test"}, Secret: ref.Secret})
	ft.Must(t, err)
	status, err := pool.AwaitAgent(ctx, d, ref)
	ref.Protocol = status.Protocol
	return ref, status, err
}

func (s Subject) started(t *testing.T, farmID string) (pool.Driver, agent.Ref) {
	d := s.New(t, farmID, shell)
	ref, _, err := Start(t, d)
	ft.Must(t, err)
	if len(s.Leftovers(t, ref.ID)) == 0 {
		t.Fatal("Leftovers does not see a running agent")
	}
	return d, ref
}

func (s Subject) awaitGone(t *testing.T, id string) {
	ft.Eventually(t, func() error {
		if left := s.Leftovers(t, id); len(left) > 0 {
			return fmt.Errorf("left behind: %.300q", left)
		}
		return nil
	})
}

func lease(t *testing.T, ref agent.Ref, ttlS float64) (reply agent.LeaseReply, err error) {
	reply, err = agent.Lease.Call(t.Context(), ref, agent.LeaseRequest{SessionID: "ses_test", TTLS: ttlS, Conditions: emulation.Conditions{Device: "mobile"}})
	return reply, err
}

// Run runs the suite.
func Run(t *testing.T, s Subject) {
	for _, chrome := range []string{shell, "chromium"} {
		t.Run("serves one lease on "+chrome, func(t *testing.T) { s.servesOneLease(t, chrome) })
	}
	t.Run("another worker of the farm finds and stops a frozen agent, and another farm cannot", s.isSharedWithinAFarm)
	t.Run("an agent ends itself at its deadline", func(t *testing.T) {
		_, ref := s.started(t, farm.NewID("farm"))
		_, err := lease(t, ref, 1)
		ft.Must(t, err)
		s.awaitGone(t, ref.ID)
	})
	t.Run("a missing Chrome is named", func(t *testing.T) {
		if _, _, err := Start(t, s.New(t, farm.NewID("farm"), "no-such-chrome")); !farm.HasCode(err, farm.CodeChromeMissing) {
			t.Errorf("got %v", err)
		}
	})
}

func (s Subject) servesOneLease(t *testing.T, chrome string) {
	d := s.New(t, farm.NewID("farm"), chrome)
	cluster, scheduled := d.(pool.Cluster)
	if place, err := d.Describe(t.Context()); err != nil || (place.Cores < 1) != scheduled || place.Host == "" || place.Backend == "" {
		t.Fatalf("described as %+v, %v", place, err)
	}
	ref, status, err := Start(t, d)
	if err != nil || status.Browser == "" || status.Sandbox != s.Sandbox {
		t.Fatalf("started as %+v, %v", status, err)
	}
	if scheduled && cluster.Node(ref.ID) == "" {
		t.Error("a running agent has no node")
	}
	stranger := ref
	stranger.Secret = "guess"
	if _, err := lease(t, stranger, 60); !errors.Is(err, agent.ErrUnreachable) {
		t.Errorf("the wrong secret gave %v", err)
	}
	if reply, err := lease(t, ref, 600); err != nil || reply.Status.Emulation.Device != "mobile" {
		t.Errorf("leased as %+v, %v", reply, err)
	}
	if _, err := lease(t, ref, 600); !farm.HasCode(err, farm.CodeAlreadyLeased) {
		t.Errorf("a second lease gave %v", err)
	}
	ft.Must(t, d.Stop(t.Context(), ref.ID))
	if found, err := d.List(t.Context()); err != nil || len(found) > 0 {
		t.Errorf("after Stop it lists %v, %v", found, err)
	}
	s.awaitGone(t, ref.ID)
}

func (s Subject) isSharedWithinAFarm(t *testing.T) {
	farmID := farm.NewID("farm")
	_, ref := s.started(t, farmID)
	s.Freeze(t, ref.ID)

	stranger := s.New(t, farm.NewID("farm"), shell)
	if found, err := stranger.List(t.Context()); err != nil || len(found) > 0 {
		t.Errorf("another farm lists %v, %v", found, err)
	}
	ft.Must(t, stranger.Stop(t.Context(), ref.ID))

	peer := s.New(t, farmID, shell)
	want := []pool.Found{{Instance: pool.Instance{ID: ref.ID, Worker: "wrk_test"}, Running: true}}
	if found, err := peer.List(t.Context()); err != nil || !slices.Equal(found, want) {
		t.Errorf("a peer lists %v, %v; want %v", found, err, want)
	}
	ft.Must(t, peer.Stop(t.Context(), ref.ID))
	s.awaitGone(t, ref.ID)
}
