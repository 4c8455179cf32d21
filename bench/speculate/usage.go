package main

import (
	"os"
	"strconv"
	"strings"
	"time"

	"slowlane/emulation/governor/procfs"
)

// usage is what the farm, its lease agent and Chrome used together.
type usage struct {
	cpu time.Duration
	// memory is the highest sum of their proportional set sizes, in bytes.
	memory int64
}

// watchUsage samples a process tree until stop. A process that ends is counted up to its last sample.
func watchUsage(root int) (stop func() usage) {
	const every, memoryEvery = 100 * time.Millisecond, 5
	var u usage
	seen := map[int]time.Duration{}
	sample := func(withMemory bool) {
		var memory int64
		for _, p := range procfs.Tree(root) {
			if cpu := procfs.CPUTime(p.PID); cpu > seen[p.PID] {
				u.cpu, seen[p.PID] = u.cpu+cpu-seen[p.PID], cpu
			}
			if withMemory {
				memory += pss(p.PID)
			}
		}
		u.memory = max(u.memory, memory)
	}
	sample(false)
	u.cpu = 0
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 1; ; i++ {
			select {
			case <-time.After(every):
				sample(i%memoryEvery == 0)
			case <-stopping:
				sample(true)
				return
			}
		}
	}()
	return func() usage {
		close(stopping)
		<-stopped
		return u
	}
}

func pss(pid int) int64 {
	rollup, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/smaps_rollup") // It may have ended.
	_, rest, _ := strings.Cut(string(rollup), "\nPss:")
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kB, _ := strconv.ParseInt(number, 10, 64)
	return kB << 10
}
