package governor_test

import (
	"math"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"slowlane/emulation/governor"
)

func govern(t *testing.T, browser *puppet, rate float64) *governor.Governor {
	t.Helper()
	g := governor.New(browser.pid, nil)
	t.Cleanup(func() { must(t, g.Close()) })
	must(t, g.SetRate(rate))
	return g
}

// wantSlowed has no upper bound: on a busy machine anything can be slower. The
// simulation in account_test.go holds both bounds.
func wantSlowed(t *testing.T, what string, got, rate float64) {
	t.Helper()
	if got < 0.7*rate {
		t.Errorf("%s was slowed %.2f times, want about %v", what, got, rate)
	}
}

// wantFree watches a thread and fails if it is ever seen stopped.
func wantFree(t *testing.T, what string, tid int) {
	t.Helper()
	for range 200 {
		if stopped(tid) {
			t.Fatalf("%s is stopped", what)
		}
		time.Sleep(500 * time.Microsecond)
	}
}

func TestSlowsMainAndWorkerThreads(t *testing.T) {
	browser := newBrowser(t)
	renderer := browser.spawn("zygote").spawn("renderer")
	govern(t, browser, 5)
	wantSlowed(t, "the main thread", renderer.do("work"), 5)
	for _, name := range []string{"DedicatedWorker", "SharedWorker thread", "ServiceWorker thread"} {
		wantSlowed(t, name, renderer.do("work-in "+name), 5)
	}
}

func TestPausesOnlyTheThreadInDebt(t *testing.T) {
	browser, stranger := newBrowser(t), newBrowser(t).spawn("renderer")
	renderer, service := browser.spawn("renderer"), browser.spawn("utility")
	worker := int(renderer.do("spin-in DedicatedWorker"))
	free := map[string]int{
		"the idle main thread":        renderer.pid,
		"the compositor":              int(renderer.do("spin-in Compositor")),
		"a service":                   int(service.do("spin-in DedicatedWorker")),
		"a worker of another browser": int(stranger.do("spin-in DedicatedWorker")),
	}
	govern(t, browser, 10)
	eventually(t, "the worker is paused", func() bool { return stopped(worker) })
	for what, tid := range free {
		wantFree(t, what, tid)
	}
}

func TestFindsNewRenderers(t *testing.T) {
	browser := newBrowser(t)
	zygote := browser.spawn("zygote")
	g := govern(t, browser, 5)

	announced := browser.spawn("renderer")
	g.Rescan()
	wantSlowed(t, "a renderer after Rescan", announced.do("work"), 5)
	wantSlowed(t, "a zygote's child", zygote.spawn("renderer").do("work"), 5)

	worker := int(browser.spawn("renderer").do("spin-in DedicatedWorker"))
	eventually(t, "a renderer with no zygote is paused", func() bool { return stopped(worker) })
}

func TestRateChangesLive(t *testing.T) {
	browser := newBrowser(t)
	renderer := browser.spawn("renderer")
	g := govern(t, browser, 1.5)
	must(t, g.SetRate(8))
	wantSlowed(t, "after a change the main thread", renderer.do("work"), 8)
	must(t, g.SetRate(1))
	must(t, g.SetRate(5))
	wantSlowed(t, "after a reset and a change the main thread", renderer.do("work"), 5)
}

func TestResetAndCloseResumeAllAndKeepNoFile(t *testing.T) {
	ends := map[string]func(*governor.Governor) error{
		"reset": func(g *governor.Governor) error { return g.SetRate(1) },
		"close": (*governor.Governor).Close,
	}
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			browser := newBrowser(t)
			worker := int(browser.spawn("renderer").do("spin-in DedicatedWorker"))
			before := openProcFiles(t)
			g := govern(t, browser, governor.MaxRate)
			eventually(t, "the worker is paused", func() bool { return stopped(worker) })
			if openProcFiles(t) == before {
				t.Fatal("the governor's files are not being counted")
			}
			must(t, end(g))
			wantFree(t, "the worker", worker)
			if after := openProcFiles(t); after != before {
				t.Errorf("%d files in /proc are open, want %d", after, before)
			}
		})
	}
}

func openProcFiles(t *testing.T) (n int) {
	t.Helper()
	fds, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	for _, fd := range fds {
		if path, _ := os.Readlink("/proc/self/fd/" + fd.Name()); strings.Contains(path, "/task/") {
			n++
		}
	}
	return n
}

// TestWithoutPrivilege runs the governor in a process of its own, not as root,
// and ends it in every way while it has a thread paused.
func TestWithoutPrivilege(t *testing.T) {
	ends := map[string]func(agent *puppet){
		"reset": func(agent *puppet) { agent.do("rate 1") },
		"panic": func(agent *puppet) { agent.send("panic") },
		"kill":  func(agent *puppet) { must(agent.t, syscall.Kill(agent.pid, syscall.SIGKILL)) },
	}
	for _, ptrace := range []string{"allowed", "refused"} {
		for name, end := range ends {
			t.Run("ptrace "+ptrace+"/"+name, func(t *testing.T) {
				agent := newBrowser(t)
				agent.do("drop-root")
				renderer := agent.spawn("renderer")
				if ptrace == "refused" {
					renderer.do("refuse-ptrace")
				}
				if name == "reset" {
					agent.do("rate 5")
					wantSlowed(t, "the main thread", renderer.do("work"), 5)
				}
				worker := int(renderer.do("spin-in DedicatedWorker"))
				agent.do("rate 100")
				eventually(t, "the worker is paused", func() bool { return stopped(worker) })
				if ptrace == "refused" {
					eventually(t, "the whole renderer is stopped", func() bool { return stopped(renderer.pid) })
				}

				end(agent)
				if name != "reset" {
					eventually(t, "the agent is gone", func() bool { return status(agent.pid, "State") == "" })
				}
				wantFree(t, "the worker", worker)
				renderer.do("work")
			})
		}
	}
}

func TestRendererKilledWhilePausedIsReaped(t *testing.T) {
	browser := newBrowser(t)
	doomed, survivor := browser.spawn("renderer"), browser.spawn("renderer")
	worker := int(doomed.do("spin-in DedicatedWorker"))
	doomed.send("work")
	g := govern(t, browser, governor.MaxRate)
	eventually(t, "both threads are paused", func() bool { return stopped(worker) && stopped(doomed.pid) })

	must(t, syscall.Kill(doomed.pid, syscall.SIGKILL))
	eventually(t, "its parent has reaped it", func() bool { return status(doomed.pid, "State") == "" })
	must(t, g.SetRate(5))
	wantSlowed(t, "the other renderer", survivor.do("work"), 5)
}

func TestSignalsReachAGovernedThread(t *testing.T) {
	browser := newBrowser(t)
	renderer := browser.spawn("renderer")
	govern(t, browser, 2)
	if got := renderer.do("catch-signals"); got != 300 {
		t.Errorf("%v signals arrived, want 300", got)
	}
}

func TestRefusedRates(t *testing.T) {
	g := governor.New(os.Getpid(), nil)
	for _, rate := range []float64{0, 0.99, -4, governor.MaxRate + 1, math.NaN(), math.Inf(1)} {
		if err := g.SetRate(rate); err == nil || !strings.Contains(err.Error(), "from 1 to 100") {
			t.Errorf("SetRate(%v) = %v, want an error that gives the range", rate, err)
		}
	}
	must(t, g.Close())
	if err := g.SetRate(2); err == nil {
		t.Error("a closed governor took a rate")
	}
}
