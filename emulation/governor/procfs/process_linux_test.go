package procfs

import (
	"os"
	"os/exec"
	"slices"
	"testing"
)

func TestBothWaysFindAChild(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "60")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() })

	if tree := Tree(os.Getpid()); !slices.Contains(tree, Process{child.Process.Pid, Other}) {
		t.Errorf("Tree = %v, want it to hold %d", tree, child.Process.Pid)
	}
	if got := childrenByParent()(os.Getpid()); !slices.Contains(got, child.Process.Pid) {
		t.Errorf("by parent: %v, want it to hold %d", got, child.Process.Pid)
	}
}
