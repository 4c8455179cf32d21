//go:build docker

package e2e

import (
	"errors"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"slowlane/emulation/governor/procfs"
	"slowlane/farm"
	"slowlane/internal/farmtest"
)

func TestDockerGovernsASandboxedChromeWithNoPrivilege(t *testing.T) {
	other := newDockerNet(t) // its gateway is a second site
	f, n := dockerFarm(t, "--max-cpu-rate", "20", "--warm", "0", "--allow-net", other.gateway)
	url := n.serve(t, governorPages())
	testGovernedWork(t, f, url, other.serve(t, governorPages()))

	s, lease := pausedLease(t, f, url, func() (pids []int) {
		for _, id := range n.leftovers(f) {
			// The last lease's container may go under this command.
			r := farmtest.Run(t, nil, "docker", "inspect", "--format", "{{.State.Pid}}", id)
			if pid, _ := strconv.Atoi(strings.TrimSpace(r.Stdout)); pid > 0 {
				pids = append(pids, pid)
			}
		}
		return pids
	})
	agent := lease[0].PID
	if caps, uid := governorStatus(agent, "CapEff"), governorStatus(agent, "Uid"); caps != "0000000000000000" || strings.HasPrefix(uid, "0\t") {
		t.Errorf("the agent has the capabilities %s and the user ids %s", caps, uid)
	}
	farmtest.Eventually(t, func() error {
		for _, p := range lease {
			if p.Kind == procfs.Renderer && strings.Contains(governorStatus(p.PID, "State"), "tracing stop") {
				return nil
			}
		}
		return errors.New("renderers are stopped as a whole, not by thread: does the seccomp profile allow ptrace?")
	})

	n.signal(f, agentMain, syscall.SIGKILL)
	awaitLeaseGone(t, lease)
	f.AwaitState(s.ID, farm.StateEnded)
}
