package proof

import (
	"context"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	ct "slowlane/browser/chrome/chrometest"
	"slowlane/emulation/governor/procfs"
)

// starve puts the lease's Chrome on one core, with busy loops beside it.
func (l *lease) starve(loops int) (stop func()) {
	var allowed, one unix.CPUSet
	ct.Must(l.t, unix.SchedGetaffinity(0, &allowed))
	for core := 0; one.Count() == 0; core++ {
		if allowed.IsSet(core) {
			one.Set(core)
		}
	}
	for _, p := range procfs.Tree(l.browser.PID()) {
		for _, tid := range procfs.Threads(p.PID) {
			_ = unix.SchedSetaffinity(tid, &one) // it may have ended
		}
	}
	ctx, stop := context.WithCancel(l.t.Context())
	for range loops {
		loop := exec.CommandContext(ctx, "sh", "-c", "while kill -0 $PPID; do :; done")
		ct.Must(l.t, loop.Start())
		l.t.Cleanup(func() { _ = loop.Wait() })
		ct.Must(l.t, unix.SchedSetaffinity(loop.Process.Pid, &one))
	}
	return stop
}

func TestMonitorSeesStarvationInItsWindowOnly(t *testing.T) {
	l := newLease(t)
	tab := ct.Tab(t, l.browser)
	ct.Eval[any](t, tab, workScript)
	start := time.Now()
	stop := l.starve(5)
	ct.Eval[any](t, tab, `work("steady", 1500)`)
	starved := l.monitor.Since(start)
	stop()
	if e := starved.Evidence; !starved.Contended() || e.Cores != 1 || e.CPUMS <= 0 || e.RunQueueMS < e.CPUMS || e.NeighbourCores < 0.3 {
		t.Errorf("under five busy loops: %s, %+v", starved.Status, *e)
	}

	if after := l.monitor.Since(time.Now()); after.Contended() || after.Evidence.CPUMS >= starved.Evidence.CPUMS {
		t.Errorf("afterwards: %s, %+v", after.Status, *after.Evidence)
	}
	l.monitor.Close()
	if again := l.monitor.Since(start); !again.Contended() {
		t.Errorf("the first window, asked for later: %s, %+v", again.Status, *again.Evidence)
	}
}

func TestWaitingThatPaysTheGovernorIsNotContention(t *testing.T) {
	l := newLease(t)
	tab := ct.Tab(t, l.browser)
	ct.Eval[any](t, tab, workScript)
	l.apply(`{"cpu_rate": 6, "cpu_engine": "governor"}`)
	l.monitor.SetCPU("governor", 100) // room for whatever else runs on the test's machine
	defer l.starve(5)()
	start := time.Now()
	ct.Eval[any](t, tab, `work("steady", 1500)`)
	if f := l.monitor.Since(start); f.Contended() || f.Evidence.RunQueueMS < f.Evidence.CPUMS {
		t.Errorf("%s, %+v", f.Status, *f.Evidence)
	}
}

func TestVerifyUnderTheGovernor(t *testing.T) {
	l := newLease(t)
	l.apply(`{"cpu_rate": 5, "cpu_engine": "governor"}`)
	if v := l.verify(l); *v.CPU.Slowdown.Delivered < 4 || v.CPU.Engine != "governor" {
		t.Errorf("delivered %v by %s", *v.CPU.Slowdown.Delivered, v.CPU.Engine)
	}
}
