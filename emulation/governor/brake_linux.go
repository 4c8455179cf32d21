package governor

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A brake pauses one thread. If the governor's process dies, however it dies,
// the kernel lifts every brake. All calls must come from one OS thread.
type brake interface {
	hold() error
	// release reports whether the thread is free. If not, call it again soon.
	release() bool
}

// threadBrake pauses a thread, and no other, by being its tracer for the length
// of the pause. It reads and changes nothing in the thread.
type threadBrake struct{ tid int }

func (b threadBrake) hold() error {
	if err := ptrace(unix.PTRACE_SEIZE, b.tid, 0); err != nil {
		return err
	}
	// This fails only if the thread is ending, which release deals with.
	_ = ptrace(unix.PTRACE_INTERRUPT, b.tid, 0)
	return nil
}

func (b threadBrake) release() bool {
	// The reason for the stop is asked of ptrace, not of wait: a process that
	// reaps orphans may have taken the wait status.
	var info unix.Siginfo
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GETSIGINFO, uintptr(b.tid), 0, uintptr(unsafe.Pointer(&info)), 0, 0) //nolint:gosec // the kernel fills info
	if errno == 0 {
		signal := uintptr(info.Signo) // it stopped for a signal of its own, which it must still get
		if info.Code>>8 == unix.PTRACE_EVENT_STOP {
			signal = 0
		}
		if ptrace(unix.PTRACE_DETACH, b.tid, signal) == nil {
			return true
		}
	}
	// It has yet to reach its stop, or it was killed and its tracer must reap it.
	var status unix.WaitStatus
	tid, err := unix.Wait4(b.tid, &status, unix.WNOHANG|unix.WALL, nil)
	return errors.Is(err, unix.ECHILD) || tid == b.tid && !status.Stopped()
}

func ptrace(request uintptr, tid int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, request, uintptr(tid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// processBrake stops a whole renderer while any of its threads holds it. It
// serves where a security policy forbids ptrace.
type processBrake struct {
	pid   int
	holds int
	// Each end of this pipe has the kernel send SIGCONT to the renderer when the
	// other end closes, as it does when the governor's process dies.
	deadMan [2]int
}

func newProcessBrake(pid int) (*processBrake, error) {
	b := &processBrake{pid: pid}
	if err := unix.Pipe2(b.deadMan[:], unix.O_CLOEXEC); err != nil {
		return nil, fmt.Errorf("make a pipe: %w", err)
	}
	for _, fd := range b.deadMan {
		for _, set := range [][2]int{{unix.F_SETOWN, pid}, {unix.F_SETSIG, int(unix.SIGCONT)}, {unix.F_SETFL, unix.O_ASYNC}} {
			if _, err := unix.FcntlInt(uintptr(fd), set[0], set[1]); err != nil {
				b.close()
				return nil, fmt.Errorf("arm a pipe: %w", err)
			}
		}
	}
	return b, nil
}

func (b *processBrake) hold() error {
	if b.holds == 0 {
		if err := unix.Kill(b.pid, unix.SIGSTOP); err != nil {
			return err
		}
	}
	b.holds++
	return nil
}

func (b *processBrake) release() bool {
	b.holds--
	if b.holds == 0 {
		_ = unix.Kill(b.pid, unix.SIGCONT) // fails only if the renderer is gone
	}
	return true
}

func (b *processBrake) close() {
	_ = unix.Close(b.deadMan[0])
	_ = unix.Close(b.deadMan[1])
}
