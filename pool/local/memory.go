package local

import (
	"context"
	"log/slog"
	"os"
	"syscall"
	"time"

	"slowlane/emulation/governor/procfs"
	"slowlane/farm"
	"slowlane/internal/wait"
)

const (
	// fastestGrowth is about how many bytes a second a page can take. It sets how soon to look again.
	fastestGrowth         = 2 << 30
	soonestLook, lastLook = 100 * time.Millisecond, time.Second
)

// LimitMemory keeps the calling process and its descendants within limit bytes until ctx ends. It does
// what the kernel does in a container: it kills the largest process, and renderers sooner than others.
// A lease agent runs it, so that it holds while no worker does. Without /proc it finds nothing to kill.
func LimitMemory(ctx context.Context, limit int64, log *slog.Logger) {
	for pause := soonestLook; wait.Sleep(ctx, pause); {
		tree := procfs.Tree(os.Getpid())
		used, victim := measure(tree, procfs.MemoryAtMost, limit)
		if used > limit {
			used, victim = measure(tree, procfs.MemoryShare, limit)
		}
		if used > limit && victim != 0 {
			log.Warn("killing a process, as the lease is over --lease-memory-mb", "used_mb", used>>20, "limit_mb", limit>>20)
			_ = syscall.Kill(victim, syscall.SIGKILL) // It may have ended by itself.
		}
		pause = min(max(farm.Seconds(float64(limit-used)/fastestGrowth), soonestLook), lastLook)
	}
}

// measure sums the memory of a tree, and picks the process to kill, which is never its root.
func measure(tree []procfs.Process, memoryOf func(pid int) int64, limit int64) (used int64, victim int) {
	var worst int64
	for i, p := range tree {
		score := memoryOf(p.PID)
		used += score
		if p.Kind == procfs.Renderer && score > 0 {
			score += limit * 3 / 10 // as by the oom_score_adj of 300 that Chrome gives them
		}
		if i > 0 && score > worst {
			worst, victim = score, p.PID
		}
	}
	return used, victim
}
