package local

import (
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// killStrays kills the process groups that a killed agent left in its session,
// and reports whether there were any. Its id may have passed to another process
// by now, so a stray must also be working in the agent's directory.
func killStrays(agent int, dir string) (found bool) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if session, err := unix.Getsid(pid); pid == 0 || err != nil || session != agent {
			continue
		}
		cwd, _ := os.Readlink("/proc/" + entry.Name() + "/cwd")
		if group, err := unix.Getpgid(pid); err == nil && strings.Contains(cwd, dir) {
			found = syscall.Kill(-group, syscall.SIGKILL) == nil || found
		}
	}
	return found
}
