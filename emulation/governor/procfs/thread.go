package procfs

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// Sched is the scheduler's account of one thread.
type Sched struct {
	CPU    time.Duration // time on a core; lags by up to a tick while the thread is on one
	Wait   time.Duration // time waiting for a core; a wait counts once it is over
	Slices int64         // how often the thread was given a core
}

// Thread keeps the files of one thread open, which makes a reading cost about a
// microsecond. Once the thread has ended every reading fails, even if its id is
// used again.
type Thread struct {
	PID, TID        int
	schedstat, stat int
}

// OpenThread opens thread tid of process pid.
func OpenThread(pid, tid int) (*Thread, error) {
	schedstat, err := syscall.Open(taskPath(pid, tid, "schedstat"), syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open schedstat: %w", err)
	}
	stat, err := syscall.Open(taskPath(pid, tid, "stat"), syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		_ = syscall.Close(schedstat)
		return nil, fmt.Errorf("open stat: %w", err)
	}
	return &Thread{PID: pid, TID: tid, schedstat: schedstat, stat: stat}, nil
}

// Sched reads the scheduler's account.
func (t *Thread) Sched() (Sched, error) {
	var buf [96]byte
	n, err := syscall.Pread(t.schedstat, buf[:], 0)
	if err != nil {
		return Sched{}, err
	}
	return parseSched(buf[:n])
}

// State reads the thread's state as ps shows it: R on a core or waiting for
// one, S asleep, T or t stopped, Z ended.
func (t *Thread) State() (byte, error) {
	var buf [96]byte
	n, err := syscall.Pread(t.stat, buf[:], 0)
	if err != nil {
		return 0, err
	}
	rest := afterName(buf[:n])
	if len(rest) == 0 {
		return 0, errFormat
	}
	return rest[0], nil
}

// Close closes the thread's files.
func (t *Thread) Close() {
	_ = syscall.Close(t.schedstat)
	_ = syscall.Close(t.stat)
}

var errFormat = errors.New("unknown format of a file in /proc")

// parseSched reads three numbers without allocating.
func parseSched(line []byte) (Sched, error) {
	var fields [3]int64
	i, digits := 0, 0
	for _, c := range line {
		switch {
		case c >= '0' && c <= '9' && digits < 18:
			fields[i] = fields[i]*10 + int64(c-'0')
			digits++
		case digits == 0 || (c != ' ' && c != '\n'):
			return Sched{}, errFormat
		case i == len(fields)-1:
			return Sched{time.Duration(fields[0]), time.Duration(fields[1]), fields[2]}, nil
		default:
			i, digits = i+1, 0
		}
	}
	return Sched{}, errFormat
}

// Available returns nil if the kernel keeps a scheduler's account of each thread.
func Available() error {
	line, err := os.ReadFile("/proc/self/schedstat")
	if err == nil {
		if s, err := parseSched(line); err == nil && s.Slices > 0 {
			return nil
		}
	}
	return errors.New("this system does not report the CPU time of threads (it needs Linux with CONFIG_SCHED_INFO)")
}
