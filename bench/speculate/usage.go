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
	// cpuOf splits cpu by processKinds.
	cpuOf map[string]time.Duration
	// memory is the highest sum of their proportional set sizes, in bytes.
	memory int64
}

// watchUsage samples a process tree until stop. A process that ends is counted up to its last sample.
func watchUsage(root int) (stop func() usage) {
	const every, memoryEvery = 100 * time.Millisecond, 5
	u := usage{cpuOf: map[string]time.Duration{}}
	seen := map[int]time.Duration{}
	sample := func(withMemory bool) {
		var memory int64
		for _, p := range procfs.Tree(root) {
			if cpu := procfs.CPUTime(p.PID); cpu > seen[p.PID] {
				u.cpuOf[kindOf(p.PID)] += cpu - seen[p.PID]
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
	clear(u.cpuOf)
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

var processKinds = []string{"Renderers", "Browser", "GPU", "Utilities", "Slowlane and Redis"}

func kindOf(pid int) string {
	command, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline") // It may have ended.
	for _, k := range [][2]string{{"--type=renderer", "Renderers"}, {"--type=gpu", "GPU"}, {"--type=", "Utilities"}, {"--remote-debugging-pipe", "Browser"}} {
		if strings.Contains(string(command), k[0]) {
			return k[1]
		}
	}
	return "Slowlane and Redis"
}
