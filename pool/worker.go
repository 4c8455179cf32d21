package pool

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/session"
	"slowlane/internal/wait"
)

const (
	beatEvery = time.Second
	// aliveFor is how long a heartbeat counts. After it, others adopt the worker's leases.
	aliveFor = 6 * time.Second
)

// Store is how a worker tells the farm of itself and takes its tickets. Sessions change only through their Custody.
type Store interface {
	Heartbeat(ctx context.Context, w farm.WorkerInfo, alive time.Duration) error
	Duties(ctx context.Context, w farm.WorkerInfo, keep time.Duration) (forFarm, forBackend bool, sessions []string, err error)
	Alive(ctx context.Context, workers []string) (map[string]bool, error)
	KnownWorkers(ctx context.Context) ([]string, error)
	Retire(ctx context.Context, worker string) error
	SendTicket(ctx context.Context, worker, sessionID string) error
	ServeTickets(worker string, atOnce int, start func(ctx context.Context, sessionID string)) (stop func(), err error)
	ServeJobs(taking context.Context, atOnce int, run func(ctx context.Context, jobID string)) (stop func(), err error)
	ReviveJobs(ctx context.Context) error
	ForgetSessions(ctx context.Context) error
}

// Config describes a worker.
type Config struct {
	Sessions *session.Manager
	Store    Store
	Driver   Driver
	// RunJob handles the ticket of a durable job.
	RunJob func(ctx context.Context, id string) error
	Logger *slog.Logger
	// Slots is the most leases at once; 0 is four for each core.
	Slots int
	// Warm is how many browsers wait, started, beside those that are leased.
	Warm int
	// Launches is the most browsers that start at once; 0 is one for each core.
	Launches int
	// Cores is the host's CPU budget; 0 is what the driver finds.
	Cores float64
	// KeepFirst makes the browser that proves the driver the first lease, also
	// when Warm is 0.
	KeepFirst bool
	// CalibrateLate waits for a session that opens with a tier. It suits a farm
	// whose sessions never change their conditions.
	CalibrateLate bool
	// EndLeases is one of EndNever, EndAlways and EndIfLast.
	EndLeases string
}

// Worker runs browsers for a farm.
type Worker struct {
	Config
	log      *slog.Logger
	browsers *browsers
	custody  session.Custody
	// running ends when Close has no more use for the background goroutines.
	running    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	stopTaking []func()

	// Owned by tidy. reaped is when each orphan that is still listed was last stopped.
	reaped   map[string]time.Time
	listedAt time.Time
	// relieved says that another worker keeps the farm.
	relieved atomic.Bool

	jobs atomic.Int64 // how many it is running
	// staying ends when it begins to drain.
	staying context.Context
	leave   context.CancelFunc

	// calibrating is taken before mu.
	calibrating sync.Mutex
	tiers       tierRates

	mu     sync.Mutex
	info   farm.WorkerInfo
	leases map[string]bool // sessions that it is starting or watching
	// steadySince is when Redis was last found again; zero while it is away.
	steadySince time.Time
}

// Start proves that a browser can be started, measures the host, and joins the farm.
func Start(ctx context.Context, c Config) (*Worker, error) {
	place, err := c.Driver.Describe(ctx)
	if err != nil {
		return nil, err
	}
	cores := cmp.Or(c.Cores, place.Cores)
	if cores == 0 {
		c.Slots = cmp.Or(c.Slots, clusterSlots)
	}
	if place.Cores == 0 {
		c.Launches = cmp.Or(c.Launches, clusterLaunches)
	}
	w := &Worker{Config: c, leases: map[string]bool{}, tiers: tierRates{machines: map[string]*machineRates{}}, info: farm.WorkerInfo{
		Format: 1, ID: farm.NewID("wrk"), Driver: place.Driver, Backend: place.Backend, Host: place.Host,
		Cores: cores, Slots: cmp.Or(c.Slots, max(1, int(4*cores))), Version: farm.Version, Confined: !c.Sessions.Egress.Open,
	}}
	w.log = c.Logger.With("worker", w.info.ID)
	w.custody = c.Sessions.Custody(w.info)
	w.running, w.stop = context.WithCancel(context.WithoutCancel(ctx))
	w.staying, w.leave = context.WithCancel(w.running)
	w.browsers = newBrowsers(c.Driver, w.info.ID, c.Warm, cmp.Or(c.Launches, max(1, int(place.Cores))), w.log)
	w.browsers.place = place
	if place.SharesCPU {
		w.browsers.hostLoad = ownHostLoad
	}
	if err := w.join(ctx); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Worker) join(ctx context.Context) error {
	// Without a heartbeat, other workers would reap the first browser as an orphan.
	id, slots := w.info.ID, w.info.Slots
	w.info.Slots = 0
	if err := w.beat(ctx); err != nil {
		return err
	}
	w.every(beatEvery, func(ctx context.Context) {
		if w.beat(ctx) == nil && w.KeepsFarm() {
			w.Sessions.Admit(ctx)
		}
	})
	first, err := w.browsers.launch(ctx)
	if err != nil {
		return err
	}
	if first != nil && w.browsers.cluster != nil {
		index, _ := w.browsers.nodeIndex(ctx, first.ref) // A failure has been logged.
		w.mu.Lock()
		w.info.Index = index
		w.mu.Unlock()
	} else if first != nil && !w.CalibrateLate {
		if _, err := w.index(ctx, first.ref); err != nil {
			w.log.Warn("calibration failed; the first cpu_tier tries again", "error", err)
		}
	}
	w.browsers.open(first, w.KeepFirst)

	stop, err := w.Store.ServeTickets(id, slots, w.startSession)
	if err != nil {
		return err
	}
	w.stopTaking = append(w.stopTaking, stop)
	if stop, err = w.Store.ServeJobs(w.staying, slots, w.runJob); err != nil {
		return err
	}
	w.stopTaking = append(w.stopTaking, stop)
	w.mu.Lock()
	w.info.Slots = slots
	w.mu.Unlock()
	w.every(tidyEvery, w.tidy)
	if w.Warm == 0 {
		w.every(retryAfter, w.probe)
	}
	if err := w.beat(ctx); err != nil {
		return err
	}
	w.Sessions.Admit(ctx)
	return nil
}

// Info is what the worker says of itself.
func (w *Worker) Info() farm.WorkerInfo {
	w.mu.Lock()
	info := w.info
	w.mu.Unlock()
	info.Warm, info.Problem = w.browsers.state()
	w.browsers.mu.Lock()
	defer w.browsers.mu.Unlock()
	newest := w.browsers.newest
	info.Browser, info.Sandbox, info.NoGovernor = newest.Browser, newest.Sandbox, newest.NoGovernor
	return info
}

// probe finds out whether a worker's problem is over. It is given no sessions
// meanwhile, and without a warm pool nothing else would start a browser.
func (w *Worker) probe(ctx context.Context) {
	if _, problem := w.browsers.state(); problem != "" {
		if b, err := w.browsers.take(ctx, false); err == nil {
			w.browsers.discard(b.ref.ID)
		}
	}
}

// every runs task until the worker closes.
func (w *Worker) every(interval time.Duration, task func(context.Context)) {
	w.background.Go(func() {
		for wait.Sleep(w.running, interval) {
			task(w.running)
		}
	})
}

func (w *Worker) beat(ctx context.Context) error {
	beatCtx, cancel := context.WithTimeout(ctx, aliveFor/2)
	defer cancel()
	err := w.Store.Heartbeat(beatCtx, w.Info(), aliveFor)
	w.mu.Lock()
	defer w.mu.Unlock()
	switch was := !w.steadySince.IsZero(); {
	case err == nil && !was:
		w.steadySince = time.Now()
	case err != nil && was && ctx.Err() == nil:
		w.log.Warn("Redis is away; leases go on, and nothing is reaped until it is back", "error", err)
		w.steadySince = time.Time{}
	}
	return err
}

// index returns the host's benchmark index, measuring it in an agent's Chrome if it is not known.
func (w *Worker) index(ctx context.Context, ref agent.Ref) (float64, error) {
	w.calibrating.Lock()
	defer w.calibrating.Unlock()
	index := w.Info().Index
	if index > 0 {
		return index, nil
	}
	index, err := agent.Calibrate.Call(ctx, ref, agent.None{})
	if err != nil {
		return 0, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.info.Index = index
	return index, nil
}

func (w *Worker) runJob(ctx context.Context, id string) {
	w.jobs.Add(1)
	defer w.jobs.Add(-1)
	if w.Info().Draining { // ReviveJobs sends another ticket.
		return
	}
	if err := w.RunJob(ctx, id); err != nil && ctx.Err() == nil {
		w.log.Warn("a job could not be taken", "job", id, "error", err)
	}
}
