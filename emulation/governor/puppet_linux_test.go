package governor_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"slowlane/emulation/governor"
	"slowlane/emulation/governor/procfs"
)

// A puppet is this test binary run again, in the part of Chrome, a zygote, a
// renderer or the lease agent. It obeys one command a line.
const puppetEnv = "GOVERNOR_TEST_PUPPET"

func init() {
	if os.Getenv(puppetEnv) != "" {
		runtime.LockOSThread() // commands run on the main thread
	}
}

func TestMain(m *testing.M) {
	if addr := os.Getenv(puppetEnv); addr != "" {
		obey(addr)
		return
	}
	goleak.VerifyTestMain(m)
}

func obey(addr string) {
	conn, err := net.Dial("tcp", addr)
	check(err)
	fmt.Fprintln(conn, os.Getpid())
	gov := governor.New(os.Getpid(), nil)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)

	for lines := bufio.NewScanner(conn); lines.Scan(); {
		verb, arg, _ := strings.Cut(lines.Text(), " ")
		var reply any = "done"
		switch verb {
		case "spawn":
			check(startPuppet(addr, "--type="+arg))
		case "work":
			reply = slowdown()
		case "work-in":
			result := make(chan float64)
			inThread(arg, func() { result <- slowdown() })
			reply = <-result
		case "spin-in":
			reply = inThread(arg, func() {
				for {
					slowdown()
				}
			})
		case "catch-signals":
			reply = catchSignals(signals)
		case "refuse-ptrace":
			check(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
		case "drop-root":
			if os.Getuid() == 0 {
				check(syscall.Setuid(65534))
			}
		case "rate":
			rate, _ := strconv.ParseFloat(arg, 64)
			check(gov.SetRate(rate))
		case "panic":
			panic("asked to")
		}
		fmt.Fprintln(conn, reply)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func startPuppet(addr string, args ...string) error {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), puppetEnv+"="+addr)
	if err := cmd.Start(); err != nil {
		return err
	}
	go cmd.Wait() //nolint:errcheck // puppets are killed
	return nil
}

// inThread runs f in a new thread of that name, and returns the thread's id.
func inThread(name string, f func()) int {
	old := procfs.Threads(os.Getpid())
	for tids := make(chan int); ; {
		go func() {
			runtime.LockOSThread()
			if slices.Contains(old, unix.Gettid()) {
				tids <- 0 // this ends the thread, so the runtime must make another
				return
			}
			check(unix.Prctl(unix.PR_SET_NAME, uintptr(unsafe.Pointer(unsafe.StringData(name+"\x00"))), 0, 0, 0))
			tids <- unix.Gettid()
			f()
		}()
		if tid := <-tids; tid != 0 {
			return tid
		}
	}
}

// slowdown burns 200 ms of CPU time and returns how many times longer that took.
func slowdown() float64 {
	start, cpu := time.Now(), threadTime()
	for threadTime()-cpu < 200*time.Millisecond {
		burn()
	}
	return float64(time.Since(start)) / float64(threadTime()-cpu)
}

// catchSignals keeps the main thread busy while another signals it, one signal
// at a time. It never returns if one is lost.
func catchSignals(signals <-chan os.Signal) int {
	const count = 300
	done := make(chan struct{})
	go func() {
		for range count {
			check(unix.Tgkill(os.Getpid(), os.Getpid(), unix.SIGUSR1))
			<-signals
		}
		close(done)
	}()
	for {
		select {
		case <-done:
			return count
		default:
			burn()
		}
	}
}

var burnt atomic.Uint32

func burn() {
	var x uint32
	for i := range uint32(100_000) {
		x = x*1664525 + i
	}
	burnt.Store(x)
}

func threadTime() time.Duration {
	var ts unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &ts))
	return time.Duration(ts.Nano())
}

// patience bounds every wait. It is reached only when a test fails.
const patience = time.Minute

type puppet struct {
	t        *testing.T
	pid      int
	conn     net.Conn
	replies  *bufio.Reader
	listener *net.TCPListener
}

// newBrowser starts the root of a tree of puppets.
func newBrowser(t *testing.T) *puppet {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	must(t, startPuppet(listener.Addr().String()))
	return accept(t, listener)
}

func accept(t *testing.T, listener *net.TCPListener) *puppet {
	t.Helper()
	must(t, listener.SetDeadline(time.Now().Add(patience)))
	conn, err := listener.Accept()
	must(t, err)
	p := &puppet{t: t, conn: conn, replies: bufio.NewReader(conn), listener: listener}
	p.pid = int(p.number())
	process, err := os.FindProcess(p.pid)
	must(t, err)
	t.Cleanup(func() {
		_ = process.Kill()
		conn.Close()
	})
	return p
}

func (p *puppet) spawn(kind string) *puppet {
	p.t.Helper()
	p.do("spawn " + kind)
	return accept(p.t, p.listener)
}

func (p *puppet) send(command string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.conn, command)
	must(p.t, err)
}

// number waits for a reply, and returns it if it is a number.
func (p *puppet) number() float64 {
	p.t.Helper()
	must(p.t, p.conn.SetReadDeadline(time.Now().Add(patience)))
	line, err := p.replies.ReadString('\n')
	must(p.t, err)
	n, _ := strconv.ParseFloat(strings.TrimSpace(line), 64)
	return n
}

func (p *puppet) do(command string) float64 {
	p.t.Helper()
	p.send(command)
	return p.number()
}

// status returns a line of a thread's status file, or "" if the thread is gone.
func status(tid int, key string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	_, value, _ := strings.Cut(string(text), "\n"+key+":\t")
	value, _, _ = strings.Cut(value, "\n")
	return value
}

func stopped(tid int) bool { return strings.Contains(status(tid, "State"), "stop") }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
