package procfs

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// clockTick is the unit of times in stat files, USER_HZ, which Linux fixes at 100.
const clockTick = 10 * time.Millisecond

// Host is the time that a set of cores has spent since boot.
type Host struct {
	Cores int
	Busy  time.Duration // running anything
	Steal time.Duration // wanting to run while the hypervisor ran another machine
}

// HostOf sums the cores that pid may run on.
func HostOf(pid int) Host {
	status, stat := read(procPath(pid, "status")), read("/proc/stat")
	_, allowed, _ := strings.Cut(string(status), "Cpus_allowed_list:")
	allowed, _, _ = strings.Cut(allowed, "\n")
	return parseHost(string(stat), strings.TrimSpace(allowed))
}

func parseHost(stat, allowed string) Host {
	var h Host
	for line := range strings.Lines(stat) {
		line, ok := strings.CutPrefix(line, "cpu")
		if !ok {
			break
		}
		// core user nice system idle iowait irq softirq steal; the first line, the total, has no core
		f := numbers(strings.Fields(line))
		if len(f) < 9 || line[0] == ' ' || !inList(f[0], allowed) {
			continue
		}
		h.Cores++
		h.Busy += time.Duration(f[1]+f[2]+f[3]+f[6]+f[7]) * clockTick
		h.Steal += time.Duration(f[8]) * clockTick
	}
	return h
}

// inList reports whether core is in a list such as "0-3,8". An empty list has all.
func inList(core int, list string) bool {
	for span := range strings.SplitSeq(list, ",") {
		if ends := numbers(strings.Split(span, "-")); len(ends) > 0 && ends[0] <= core && core <= ends[len(ends)-1] {
			return true
		}
	}
	return list == ""
}

// CPUTime returns the CPU time of all threads of a process, or 0 if it is gone.
func CPUTime(pid int) time.Duration {
	const schedulerClock = 2 // The id is built as clock_getcpuclockid(3) builds it.
	var used unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|schedulerClock), &used) != nil { //nolint:gosec // an id has at most 22 bits
		return 0
	}
	return time.Duration(used.Nano())
}
