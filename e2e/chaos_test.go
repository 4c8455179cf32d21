//go:build docker

package e2e

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/client"
	ft "slowlane/internal/farmtest"
	"slowlane/queue"
)

const (
	chaosSlots = 4
	// recoverWithin is the promise that make chaos holds the farm to. The short
	// form shares its machine, and only asks that the farm recovers.
	recoverWithin = 30 * time.Second
)

// lab is two APIs and two workers on one Redis and one Docker engine.
type lab struct {
	*ft.Farm
	t       *testing.T
	net     dockerNet
	site    string
	dataDir string
	store   *queue.Store
	random  *rand.Rand
	servers [2]*ft.Process
	workers [2]*ft.Process
	// dead counts the containers that the engine could not remove after its restart.
	dead            int
	engineRestarted bool

	mu      sync.Mutex
	clients [2]*client.Client
}

type fault struct {
	name string
	// fatal faults may end every lease. Bystanders must survive the others.
	fatal, fullOnly bool
	// inject returns when the fault is over, and what it took away has been started again.
	inject func(*lab)
}

var faults = []fault{
	{name: "kill -9 an API", inject: func(l *lab) {
		i := l.random.IntN(2)
		l.servers[i].Kill()
		time.Sleep(time.Second)
		l.startAPI(i)
	}},
	{name: "kill -9 a worker", inject: func(l *lab) {
		i := l.random.IntN(2)
		l.workers[i].Kill()
		l.startWorker(i)
	}},
	{name: "kill -9 a Chrome", inject: func(l *lab) { wantEnd(l.t, l.Farm, l.strike(chromeMain, syscall.SIGKILL), farm.EndCrashed) }},
	{name: "kill -9 a lease agent", fullOnly: true, inject: func(l *lab) { wantEnd(l.t, l.Farm, l.strike(agentMain, syscall.SIGKILL), farm.EndLost) }},
	{name: "freeze a Chrome", fullOnly: true, inject: func(l *lab) {
		id := l.strike(chromeMain, syscall.SIGSTOP)
		_, err := l.Steps(l.t.Context(), id, farm.StepsRequest{Steps: []farm.Step{{Action: "eval", Value: "1", TimeoutMs: 2000}}})
		l.wantClear("a step on a frozen Chrome", err)
		l.release(id)
	}},
	{name: "kill -9 and restart Redis", inject: func(l *lab) {
		l.Redis.Kill()
		time.Sleep(time.Second)
		l.Redis.Restart()
	}},
	{name: "cut Redis off for 30 s", fullOnly: true, inject: func(l *lab) {
		ft.Must(l.t, syscall.Kill(l.Redis.PID(), syscall.SIGSTOP))
		time.Sleep(30 * time.Second)
		ft.Must(l.t, syscall.Kill(l.Redis.PID(), syscall.SIGCONT))
	}},
	{name: "restart the Docker engine", fatal: true, fullOnly: true, inject: func(l *lab) {
		state := os.Getenv("SLOWLANE_TEST_PRIVATE_DOCKER")
		if state == "" {
			l.t.Fatal("this restarts only an engine of its own: run it with DOCKER_HOST naming none")
		}
		for _, verb := range []string{"stop", "start"} {
			l.must(filepath.Join(ft.Root(), "scripts/private-docker.sh"), verb, state)
		}
		l.engineRestarted = true
	}},
	{name: "fill the artifact disk", fullOnly: true, inject: func(l *lab) {
		filler := filepath.Join(l.dataDir, "filler")
		if err := os.WriteFile(filler, make([]byte, 65<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			l.t.Fatalf("the disk did not fill: %v", err)
		}
		upload := func() error {
			_, err := l.Upload(l.t.Context(), farm.UploadRequest{Name: "a.txt"}, "text/plain", strings.NewReader(strings.Repeat("a", 4<<20)))
			return err
		}
		l.wantClear("an upload to a full disk", upload())
		time.Sleep(5 * time.Second)
		ft.Must(l.t, os.Remove(filler))
		ft.Must(l.t, upload())
	}},
	{name: "a page eats all memory", inject: func(l *lab) {
		id := l.Lease(`{}`).ID
		_, err := l.Steps(l.t.Context(), id, farm.StepsRequest{Steps: []farm.Step{
			{Action: "eval", Value: "(() => { for (const all = []; ; ) all.push(new Uint8Array(1 << 26).fill(1)) })()", TimeoutMs: 60_000},
		}})
		l.wantClear("a page that ate all memory", err)
		l.release(id)
	}},
}

func TestChaos(t *testing.T) {
	l := startLab(t)
	t.Logf("seed %d", *seed)
	table := "| Fault | Sessions | Audits | End reasons | Bystanders | All back after |\n|---|---|---|---|---|---|\n"
	var bystanders []string
	for _, i := range l.random.Perm(len(faults)) {
		f := faults[i]
		if f.fullOnly && !*full {
			continue
		}
		t.Log(f.name)
		for len(bystanders) < len(l.workers) { // The ledger gives each worker one.
			id := l.Lease(`{"idle_s": 0, "ttl_s": 3600}`).ID
			ft.Must(t, mark(t.Context(), l.Client, id))
			bystanders = append(bystanders, id)
		}
		load := l.startLoad()
		load.awaitProgress()
		time.Sleep(time.Duration(l.random.IntN(1000)) * time.Millisecond)
		f.inject(l)
		over := time.Now()
		load.stop()

		fate := "survived"
		if f.fatal {
			fate, load.sessions, bystanders = "ended", append(load.sessions, bystanders...), nil
		}
		var reasons map[string]int
		var last error
		ft.Eventually(t, func() (err error) {
			if reasons, err = l.settled(load, len(bystanders)); err != nil {
				last = err
			}
			return err
		})
		took := time.Since(over)
		t.Logf("whole again after %.0f s; until then, %v", took.Seconds(), last)
		if *full && took > recoverWithin {
			t.Errorf("%s: the farm was whole again after %s", f.name, took)
		}
		for _, id := range bystanders {
			if got, err := evaluate(t.Context(), l.Client, id, "globalThis.holder"); err != nil || got != id {
				t.Fatalf("%s: the bystander %s holds %q, %v", f.name, id, got, err)
			}
		}
		table += fmt.Sprintf("| %s | %d | %d | %s | %s | %.0f s |\n", f.name, len(load.sessions), len(load.audits), counts(reasons), fate, took.Seconds())
	}
	for _, id := range append(bystanders, l.Lease(`{}`).ID) {
		l.release(id)
	}
	report(t, table+fmt.Sprintf("\nDead containers that the restarted engine could not remove: %d.\n", l.dead))
}

func startLab(t *testing.T) *lab {
	l := &lab{t: t, net: newDockerNet(t), dataDir: ft.TempDir(t), random: rand.New(rand.NewPCG(*seed, 0))}
	if *full {
		l.must("mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", l.dataDir)
		t.Cleanup(func() { _ = syscall.Unmount(l.dataDir, syscall.MNT_FORCE) })
	}
	l.site = l.net.serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte("<!doctype html><title>Chaos</title><h1>Still here</h1>"))
	}))
	l.Farm = ft.API(t, "--data-dir", l.dataDir)
	l.servers[0], l.clients[0] = l.Process, l.Client
	l.startAPI(1)
	l.startWorker(0)
	l.startWorker(1)
	var err error
	l.store, err = queue.Open(t.Context(), l.Redis.URL, slog.Default())
	ft.Must(t, err)
	t.Cleanup(func() { _ = l.store.Close() })
	return l
}

func (l *lab) startAPI(i int) {
	l.Serve("api", "--data-dir", l.dataDir)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.servers[i], l.clients[i] = l.Process, l.Client
}

func (l *lab) startWorker(i int) {
	l.workers[i] = l.Worker(l.net.with("--slots", fmt.Sprint(chaosSlots), "--cpus", "8", "--lease-memory-mb", "512", "--end-leases", "last")...)
}

func (l *lab) must(program string, args ...string) {
	if r := ft.Run(l.t, nil, program, args...); r.Code != 0 {
		l.t.Fatalf("%s %v: %s", program, args, r.Stderr)
	}
}

// strike leases a browser and signals one of its processes.
func (l *lab) strike(process string, s syscall.Signal) (sessionID string) {
	r, err := l.store.Session(l.t.Context(), l.Lease(`{"idle_s": 0}`).ID)
	ft.Must(l.t, err)
	signalContainer(l.t, "slowlane-"+r.Agent.ID, process, s)
	return r.ID
}

func (l *lab) release(id string) {
	_, err := l.Release(l.t.Context(), id)
	ft.Must(l.t, err)
}

func (l *lab) wantClear(what string, err error) {
	if err == nil || farm.AsError(err).Code == "internal" {
		l.t.Errorf("%s gave %v, want an error that names its cause", what, err)
	} else {
		l.t.Logf("%s: %s: %v", what, farm.AsError(err).Code, err)
	}
}

// settled says what is not yet as it was before the load, or else counts the end reasons.
func (l *lab) settled(load *load, bystanders int) (reasons map[string]int, _ error) {
	ctx := l.t.Context()
	h, err := l.Health(ctx)
	if err != nil {
		return nil, err
	}
	whole := func(w farm.WorkerHealth) bool { return w.Slots == chaosSlots && w.Warm >= 1 }
	leased, warm := 0, 0
	for _, w := range h.Workers {
		leased, warm = leased+w.Leased, warm+w.Warm
	}
	if h.Status != "ok" || len(h.Workers) != 2 || !whole(h.Workers[0]) || !whole(h.Workers[1]) || leased != bystanders || h.Queue.Running != bystanders || h.Queue.Queued > 0 {
		return nil, fmt.Errorf("not all slots are back: %+v", h)
	}
	for _, id := range load.audits {
		if a, err := l.Audit(ctx, id, farm.AuditQuery{}); err != nil || !a.Finished() {
			return nil, fmt.Errorf("the audit %s is %s: %w", id, a.State, err)
		}
	}
	reasons = map[string]int{}
	var agents []string
	for _, id := range load.sessions {
		r, err := l.store.Session(ctx, id)
		if err != nil || r.State != farm.StateEnded || r.EndReason == "" {
			return nil, fmt.Errorf("the session %s has no end: %+v, %w", id, r, err)
		}
		if r.Agent.ID != "" && slices.Contains(agents, r.Agent.ID) {
			l.t.Fatalf("the browser %s was leased twice", r.Agent.ID)
		}
		reasons[r.EndReason]++
		agents = append(agents, r.Agent.ID)
	}
	// An engine that stops while it starts a container leaks that container's
	// mount, and then cannot remove it. Nothing runs in such a dead one.
	dead := strings.Fields(dockerCLI(l.t, "ps", "--all", "--quiet", "--filter", "status=dead"))
	left := slices.DeleteFunc(l.net.leftovers(l.Farm), func(id string) bool { return slices.Contains(dead, id) })
	if l.dead = len(l.net.leftovers(l.Farm)) - len(left); len(left) != bystanders+warm || l.dead > 0 && !l.engineRestarted {
		return nil, fmt.Errorf("there are %d containers, for %d leases and %d warm browsers", len(left), bystanders, warm)
	}
	return reasons, nil
}
