package procfs

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"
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

func TestAFamilyFindsWhatAZygoteForksBetweenWalks(t *testing.T) {
	zygote := exec.CommandContext(t.Context(), "sh", "-c", `echo; read _; sh -c 'echo; read _' "$1"; :`, "--type=zygote", "--type=renderer")
	in, err := zygote.StdinPipe()
	out, outErr := zygote.StdoutPipe()
	if err := errors.Join(err, outErr, zygote.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = in.Close(), zygote.Wait() })
	lines, f := bufio.NewScanner(out), Family{Root: os.Getpid()}
	lines.Scan()
	before := len(f.Walk())
	_, _ = fmt.Fprintln(in)
	lines.Scan()
	f.walkedAt = time.Now()
	if members, _ := f.Look(); len(members) != before+1 || members[before].Kind != Renderer {
		t.Errorf("it had %d members, and now has %v", before, members)
	}
}

func TestCPUTimeAndThreadCountAreThoseOfTheProcess(t *testing.T) {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	if got, least := CPUTime(os.Getpid()), time.Duration(usage.Utime.Nano()+usage.Stime.Nano()); got < least/2 || got == 0 {
		t.Errorf("CPUTime = %v after %v", got, least)
	}
	// Go starts threads when it likes, and ends none.
	if least, got, most := len(Threads(os.Getpid())), ThreadCount(os.Getpid()), len(Threads(os.Getpid())); got < least || got > most {
		t.Errorf("ThreadCount = %d, want %d to %d", got, least, most)
	}
}
