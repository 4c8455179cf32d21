package e2e

import (
	"fmt"
	"strings"
	"testing"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/internal/farmtest"
)

// ledgerFarm is a farm whose workers share one host.
type ledgerFarm struct {
	*farmtest.Farm
	t *testing.T
}

func (f ledgerFarm) host() farm.HostLoad {
	f.t.Helper()
	health, err := f.Health(f.t.Context())
	farmtest.Must(f.t, err)
	if len(health.Hosts) != 1 {
		f.t.Fatalf("hosts = %+v, want one", health.Hosts)
	}
	return health.Hosts[0]
}

func (f ledgerFarm) awaitCharged(cores float64) {
	f.t.Helper()
	farmtest.Eventually(f.t, func() error {
		if host := f.host(); host.Charged != cores {
			return fmt.Errorf("the host is %+v, want %v cores charged", host, cores)
		}
		return nil
	})
}

// queue asks for a session that must have to wait for CPU.
func (f ledgerFarm) queue(fields string) farm.Session {
	f.t.Helper()
	s := f.Ask(`{"wait_s": 0.3, ` + fields + `}`)
	if s.State != farm.StateQueued || !strings.Contains(s.WaitingFor, "CPU") {
		f.t.Fatalf("with %s the session is %s and waits for %q, want it to wait for CPU", fields, s.State, s.WaitingFor)
	}
	return s
}

func (f ledgerFarm) release(sessions ...farm.Session) {
	f.t.Helper()
	for _, s := range sessions {
		_, err := f.Release(f.t.Context(), s.ID)
		farmtest.Must(f.t, err)
	}
}

func (f ledgerFarm) setRate(s farm.Session, rate float64) (warning string) {
	f.t.Helper()
	report, err := f.Emulate(f.t.Context(), s.ID, emulation.Change{Conditions: emulation.Conditions{CPURate: &rate, CPUEngine: emulation.EngineCDP}})
	farmtest.Must(f.t, err)
	if report.CPU.Rate != rate {
		f.t.Errorf("the rate is %v, want %v", report.CPU.Rate, rate)
	}
	return report.Warning
}

func TestLedgerOfTwoWorkersOnOneHost(t *testing.T) {
	f := ledgerFarm{farmtest.API(t), t}
	for range 2 {
		f.Worker("--cpus", "2", "--slots", "2")
	}
	step := func(name string, test func()) {
		t.Log(name)
		test()
		f.awaitCharged(0)
	}

	step("reservations are counted once for the host", func() {
		a, b := f.Lease(`{"reserve_cpu": true}`), f.Lease(`{"reserve_cpu": true}`)
		if host := f.host(); a.Worker == b.Worker || host.Cores != 2 || host.Reserved != 2 || host.Leases != 2 {
			t.Fatalf("leases on %s and %s, and the host is %+v", a.Worker, b.Worker, host)
		}
		// Each worker still has a slot, and would have a core if it counted alone.
		third := f.queue(`"reserve_cpu": true`)
		if !strings.Contains(third.WaitingFor, "needs 1 core") || !strings.Contains(third.WaitingFor, "0 of 2") {
			t.Errorf("it waits for %q", third.WaitingFor)
		}
		plain := f.queue(`"reserve_cpu": false`)

		f.release(a)
		f.AwaitState(third.ID, farm.StateReady)
		if s, err := f.Session(t.Context(), plain.ID); err != nil || s.State != farm.StateQueued {
			t.Errorf("a plain session is %s (%v) while all cores are reserved", s.State, err)
		}
		f.release(b)
		f.AwaitState(plain.ID, farm.StateReady)
		f.release(third, plain)
	})

	step("a live change is charged again", func() {
		reserved, a := f.Lease(`{"reserve_cpu": true}`), f.Lease(`{}`)
		if warning := f.setRate(a, 2); warning != "" {
			t.Errorf("a change that fits warns: %s", warning)
		}
		f.awaitCharged(2)
		b := f.queue(`"reserve_cpu": false`)
		f.setRate(a, 1)
		f.AwaitState(b.ID, farm.StateReady)

		if warning := f.setRate(a, 2); !strings.Contains(warning, "does not fit") {
			t.Errorf("a change that does not fit warns %q", warning)
		}
		if host := f.host(); host.Charged <= 2 {
			t.Errorf("the host is %+v, want it overcharged", host)
		}
		f.release(reserved, a, b)
	})

	step("without reservations only slots count", func() {
		var held []farm.Session
		for _, request := range []string{`{"cpu_rate": 1.1}`, `{"cpu_rate": 1.1}`, `{}`, `{}`} {
			held = append(held, f.Lease(request))
		}
		fifth := f.Ask(`{"wait_s": 0.3}`)
		if host := f.host(); host.Charged <= host.Cores || fifth.State != farm.StateQueued || !strings.Contains(fifth.WaitingFor, "slot") {
			t.Errorf("the host is %+v, and a fifth session is %s, waiting for %q", host, fifth.State, fifth.WaitingFor)
		}
		f.release(append([]farm.Session{fifth}, held...)...)
	})
}

func TestLedgerLetsAnIdleHostAdmitOneRun(t *testing.T) {
	f := ledgerFarm{farmtest.Up(t, "--cpus", "0.1", "--slots", "4"), t}
	first := f.Lease(`{"reserve_cpu": true}`)
	second := f.queue(`"reserve_cpu": true`)
	f.release(first)
	f.AwaitState(second.ID, farm.StateReady)
}
