package proof

import (
	"os"
	"slices"
	"time"

	"slowlane/emulation/governor/procfs"
)

// maxWatched bounds the threads that a sampler keeps open.
const maxWatched = 1024

// usage is what happened in a span of time, in seconds. "The pages" are the main
// and worker threads of the renderers.
type usage struct {
	cpu    float64 // the pages ran
	queue  float64 // the pages waited for a core
	due    float64 // the pages' work was meant to take
	lost   float64 // it took longer than that
	stolen float64 // the part of that which the hypervisor alone would have caused

	own float64 // all of Chrome and this process ran

	hostBusy, hostSteal float64

	// neighbours is the cores that other processes used, times due+lost, so that
	// their mean counts only the moments when the pages had work.
	neighbours float64
}

func (u usage) plus(v usage) usage  { return u.add(v, 1) }
func (u usage) minus(v usage) usage { return u.add(v, -1) }

func (u usage) add(v usage, sign float64) usage {
	return usage{
		cpu: u.cpu + sign*v.cpu, queue: u.queue + sign*v.queue, due: u.due + sign*v.due, lost: u.lost + sign*v.lost,
		stolen: u.stolen + sign*v.stolen, own: u.own + sign*v.own,
		hostBusy: u.hostBusy + sign*v.hostBusy, hostSteal: u.hostSteal + sign*v.hostSteal,
		neighbours: u.neighbours + sign*v.neighbours,
	}
}

// addThread books a thread that ran for cpu and waited for queue. Waiting is lost
// only beyond the pauses that pace would have imposed anyway.
func (u *usage) addThread(cpu, queue, pace float64) {
	stolen := cpu * ratio(u.hostSteal, u.hostBusy)
	u.cpu += cpu
	u.queue += queue
	u.due += cpu * pace
	u.stolen += max(stolen-cpu*(pace-1), 0)
	u.lost += max(queue+stolen-cpu*(pace-1), 0)
}

// sampler turns the kernel's counters into the usage between two calls.
type sampler struct {
	chrome procfs.Family

	at        time.Time
	host      procfs.Host
	processes map[int]time.Duration // CPU time of the lease's own processes
	threads   map[int]*watched
	others    map[int]int // for a renderer's other threads, how often their name was read
}

type watched struct {
	*procfs.Thread
	last procfs.Sched
}

func (s *sampler) next(pace float64) usage {
	now, host := time.Now(), procfs.HostOf(s.chrome.Root)
	tree, _ := s.chrome.Look()
	u := usage{hostBusy: max(host.Busy-s.host.Busy, 0).Seconds(), hostSteal: max(host.Steal-s.host.Steal, 0).Seconds()}
	if host.Cores != s.host.Cores {
		u = usage{} // sums over different cores do not compare
	}

	s.findThreads(tree)
	for tid, t := range s.threads {
		sched, err := t.Sched()
		if err != nil {
			t.Close()
			delete(s.threads, tid)
			continue
		}
		u.addThread((sched.CPU - t.last.CPU).Seconds(), (sched.Wait - t.last.Wait).Seconds(), pace)
		t.last = sched
	}

	u.own = s.ownTime(tree).Seconds()
	foreign := max(u.hostBusy-u.own, 0)
	u.neighbours = min(ratio(foreign, now.Sub(s.at).Seconds()), float64(host.Cores)) * (u.due + u.lost)
	s.at, s.host = now, host
	return u
}

// ownTime returns the CPU time of Chrome and of this process since the last call.
func (s *sampler) ownTime(tree []procfs.Process) time.Duration {
	var own time.Duration
	processes := make(map[int]time.Duration, len(tree)+1)
	for _, p := range append(slices.Clip(tree), procfs.Process{PID: os.Getpid()}) {
		processes[p.PID] = procfs.CPUTime(p.PID)
		own += max(processes[p.PID]-s.processes[p.PID], 0)
	}
	s.processes = processes
	return own
}

// findThreads opens new threads, which then count from their birth.
func (s *sampler) findThreads(tree []procfs.Process) {
	const nameReads = 3 // a thread names itself soon after it starts
	if s.threads == nil {
		s.threads = map[int]*watched{}
	}
	others := make(map[int]int, len(s.others))
	for _, p := range tree {
		if p.Kind != procfs.Renderer {
			continue
		}
		for _, tid := range procfs.Threads(p.PID) {
			switch {
			case s.threads[tid] != nil:
			case s.others[tid] >= nameReads || !procfs.RunsScripts(p.PID, tid):
				others[tid] = s.others[tid] + 1
			case len(s.threads) < maxWatched:
				if t, err := procfs.OpenThread(p.PID, tid); err == nil {
					s.threads[tid] = &watched{Thread: t}
				}
			}
		}
	}
	s.others = others
}

func (s *sampler) close() {
	for _, t := range s.threads {
		t.Close()
	}
	s.threads = nil
}

// ratio is a/b, or 0 when there is nothing to divide by.
func ratio(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return a / b
}
