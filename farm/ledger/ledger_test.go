package ledger

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"slowlane/emulation"
	"slowlane/farm"
)

var ledgerNow = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func cpuOf(engine string, rate float64) emulation.Conditions {
	return emulation.Conditions{CPUEngine: engine, CPURate: &rate}
}

// anyLedger has up to four workers on two hosts. What is held need not fit,
// since live changes are charged whether they fit or not.
var anyLedger = rapid.Custom(func(t *rapid.T) (l Ledger) {
	for i := range rapid.IntRange(0, 4).Draw(t, "workers") {
		w := farm.WorkerInfo{
			ID:    fmt.Sprint("worker", i),
			Host:  rapid.SampledFrom([]string{"a", "b"}).Draw(t, "host"),
			Cores: rapid.SampledFrom([]float64{0.1, 1, 2, 4}).Draw(t, "cores"),
			Slots: rapid.IntRange(1, 6).Draw(t, "slots"),
			Index: 2000,
		}
		l.Workers = append(l.Workers, w)
		for j := range rapid.IntRange(0, min(w.Slots, 3)).Draw(t, "held") {
			l.Held = append(l.Held, Claim{
				ID: fmt.Sprint(w.ID, "-", j), Worker: w.ID, Host: w.Host,
				Reserve: rapid.Bool().Draw(t, "reserved"),
				Share:   rapid.SampledFrom([]float64{0.25, 0.4, 1, 2}).Draw(t, "share"),
			})
		}
	}
	cpus := []emulation.Conditions{{}, cpuOf("cdp", 4), cpuOf("governor", 2), cpuOf("governor", 6), {CPUEngine: "governor", CPUTier: "low-tier-mobile"}}
	for i := range rapid.IntRange(0, 12).Draw(t, "waiting") {
		l.Waiting = append(l.Waiting, Claim{
			ID:      fmt.Sprint("session", i),
			Since:   ledgerNow.Add(-rapid.SampledFrom([]time.Duration{0, 0, Ageing}).Draw(t, "age")),
			Reserve: rapid.Bool().Draw(t, "reserve"),
			CPU:     rapid.SampledFrom(cpus).Draw(t, "cpu"),
		})
	}
	return l
})

// books sums up a host without the ledger's own arithmetic.
func books(l Ledger, host string) (free float64, leases int, reserved bool) {
	free = math.Inf(1)
	for _, w := range l.Workers {
		if w.Host == host {
			free = min(free, w.Cores)
		}
	}
	for _, c := range l.Held {
		if c.Host == host {
			free, leases, reserved = free-c.Share, leases+1, reserved || c.Reserve
		}
	}
	return free, leases, reserved
}

// walkPlan calls visit for each waiting claim in order, with the ledger as it
// stood at its turn and its placement, if any. It returns the ledger after.
func walkPlan(l Ledger, visit func(l Ledger, c Claim, p *Placement, reason string)) Ledger {
	placements, reasons := l.Plan(ledgerNow)
	waiting := l.Waiting
	l.Held, l.Waiting = slices.Clone(l.Held), nil
	for _, c := range waiting {
		if len(placements) == 0 || placements[0].SessionID != c.ID {
			visit(l, c, nil, reasons[c.ID])
			l.Waiting = append(l.Waiting, c)
			continue
		}
		p := placements[0]
		placements = placements[1:]
		visit(l, c, &p, reasons[c.ID])
		l.Held = append(l.Held, Claim{ID: c.ID, Reserve: c.Reserve, Worker: p.Worker.ID, Host: p.Worker.Host, Share: p.Share})
	}
	return l
}

func TestPlanTakesNoSlotOrReservedShareTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		walkPlan(anyLedger.Draw(t, "ledger"), func(l Ledger, c Claim, p *Placement, reason string) {
			if (p == nil) == (reason == "") {
				t.Fatalf("%s has placement %v and waits for %q, want one of them", c.ID, p, reason)
			}
			if p == nil {
				return
			}
			if l.Leased(p.Worker.ID) >= p.Worker.Slots {
				t.Fatalf("%s went to %s, which is full", c.ID, p.Worker.ID)
			}
			if free, leases, reserved := books(l, p.Worker.Host); leases > 0 && (c.Reserve || reserved) && p.Share > free+1e-6 {
				t.Fatalf("%s took %v cores of %s, where %v are free", c.ID, p.Share, p.Worker.Host, free)
			}
		})
	})
}

func TestPlanMakesNothingWaitWithoutCause(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		agedWaits := false
		walkPlan(anyLedger.Draw(t, "ledger"), func(l Ledger, c Claim, p *Placement, reason string) {
			if p != nil {
				return
			}
			freeSlot := false
			for _, w := range l.Workers {
				if l.Leased(w.ID) >= w.Slots {
					continue
				}
				freeSlot = true
				// No lease is charged more than a core before it starts.
				free, leases, reserved := books(l, w.Host)
				if leases == 0 || !agedWaits && (free >= 1 || !c.Reserve && !reserved) {
					t.Fatalf("%s waits for %q, though %s has room", c.ID, reason, w.ID)
				}
			}
			want := "CPU"
			if len(l.Workers) == 0 {
				want = "a worker"
			} else if !freeSlot {
				want = "slot"
			}
			if !strings.Contains(reason, want) {
				t.Fatalf("%s waits for %q, want it to name %q", c.ID, reason, want)
			}
			agedWaits = agedWaits || ledgerNow.Sub(c.Since) >= Ageing
		})
	})
}

func TestPlanLeavesItsLedgerAloneAndNothingUndone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := anyLedger.Draw(t, "ledger")
		l.Held = slices.Grow(l.Held, 20)
		before := slices.Clone(l.Held[:cap(l.Held)])
		after := walkPlan(l, func(Ledger, Claim, *Placement, string) {})
		if diff := cmp.Diff(before, l.Held[:cap(l.Held)]); diff != "" {
			t.Fatalf("Plan wrote to its ledger:\n%s", diff)
		}
		if slices.ContainsFunc(l.Waiting, func(c Claim) bool { return !c.Since.Equal(ledgerNow) }) {
			return // An aged request may now prefer another host, and let go of the first.
		}
		if again, _ := after.Plan(ledgerNow); len(again) > 0 {
			t.Fatalf("a second pass placed %+v", again)
		}
	})
}

func TestSharesFollowTheEngine(t *testing.T) {
	shareOf := func(cpu emulation.Conditions, reserve bool, index float64) float64 {
		placements, _ := Ledger{
			Workers: []farm.WorkerInfo{{ID: "w", Host: "a", Cores: 2, Slots: 1, Index: index}},
			Waiting: []Claim{{ID: "s", CPU: cpu, Reserve: reserve}},
		}.Plan(ledgerNow)
		return placements[0].Share
	}
	if cdp, plain := shareOf(cpuOf("cdp", 4), false, 0), shareOf(emulation.Conditions{}, true, 0); cdp != 1 || plain != 1 {
		t.Errorf("the cdp engine costs %v and an unthrottled reservation %v, want a core each", cdp, plain)
	}
	for _, rate := range []float64{1.01, 2, 4, 6} {
		if got := shareOf(cpuOf("governor", rate), true, 0); got <= 1/rate || got > min(1, 1/rate+0.3) {
			t.Errorf("the governor at %vx costs %v, want a little over 1/rate and at most a core", rate, got)
		}
	}
	tier := emulation.Conditions{CPUEngine: "governor", CPUTier: "mid-tier-mobile"}
	if slow, fast := shareOf(tier, true, 2000), shareOf(tier, true, 4000); fast >= slow {
		t.Errorf("a tier costs %v of a fast host and %v of a slow one", fast, slow)
	}
}

func TestANeedCountsOnlyUnderTheGovernor(t *testing.T) {
	for _, c := range []struct {
		engine           string
		rate, need, want float64
	}{{"governor", 4, 0.3, 0.3}, {"governor", 4, 0.1, 0.25}, {"governor", 1, 0.3, 1}, {"cdp", 4, 0.3, 1}} {
		if got := Share(c.engine, c.rate, 0, true, c.need); got != c.want {
			t.Errorf("%+v costs %v", c, got)
		}
	}
}

func TestAClaimThatNamesNoEngineIsChargedForItsWorkersDefault(t *testing.T) {
	for noGovernor, want := range map[bool]float64{false: 0.5, true: 1} {
		for _, cpu := range []emulation.Conditions{cpuOf("", 4), {CPUTier: "mid-tier-mobile"}} {
			placements, _ := Ledger{
				Workers: []farm.WorkerInfo{{ID: "w", Host: "a", Cores: 2, Slots: 1, Index: 4000, NoGovernor: noGovernor}},
				Waiting: []Claim{{ID: "s", CPU: cpu}},
			}.Plan(ledgerNow)
			if got := placements[0].Share; got != want {
				t.Errorf("no_governor %v, tier %q: %v cores, want %v", noGovernor, cpu.CPUTier, got, want)
			}
		}
	}
}

// A stream of small runs keeps the host too full for a large request, until that has aged.
func TestALargeRequestGetsItsTurn(t *testing.T) {
	for _, reserve := range []bool{true, false} {
		l := Ledger{Workers: []farm.WorkerInfo{{ID: "w", Host: "a", Cores: 2, Slots: 20}}}
		for range 5 {
			l.Held = append(l.Held, Claim{Worker: "w", Host: "a", Reserve: true, Share: 0.4})
		}
		l.Waiting = []Claim{{ID: "large", Since: ledgerNow, Reserve: reserve, CPU: cpuOf("cdp", 4)}, {ID: "small", Reserve: true, CPU: cpuOf("governor", 6)}}
		var waited time.Duration
		for ; waited < time.Hour; waited += time.Second {
			l.Held, l.Waiting[1].Since = l.Held[1:], ledgerNow.Add(waited)
			placements, _ := l.Plan(ledgerNow.Add(waited))
			if len(placements) > 0 && placements[0].SessionID == "large" {
				break
			}
			for _, p := range placements {
				l.Held = append(l.Held, Claim{Worker: "w", Host: "a", Reserve: true, Share: p.Share})
			}
		}
		if waited < Ageing || waited > Ageing+5*time.Second {
			t.Errorf("reserve_cpu %v: it started after %v, want just after %v", reserve, waited, Ageing)
		}
	}
}
