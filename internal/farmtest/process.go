// Package farmtest runs the real slowlane binary, a real Redis and real
// clients for tests.
package farmtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait. It is wide because tests share their machine.
const Patience = 2 * time.Minute

var binary string

// Main builds the binary, runs the tests and exits. Call it from TestMain.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "farmtest")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "slowlane")
	code := 1
	if out, err := exec.Command("go", "build", "-o", binary, "slowlane/cmd/slowlane").CombinedOutput(); err != nil {
		fmt.Printf("building slowlane: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// Binary is the path of the slowlane that Main built.
func Binary() string { return binary }

// Root is the module's directory.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until check returns nil.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(25 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(start) > Patience {
			t.Fatal(err)
		}
	}
}

// TempDir is a directory whose path is short enough for sockets.
func TempDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "t")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Environment is this process's without a developer's own farm, plus extra.
func Environment(extra []string) []string {
	var env []string
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "SLOWLANE_") || strings.HasPrefix(variable, "SLOWLANE_NO_SANDBOX=") {
			env = append(env, variable)
		}
	}
	// A test that does not name a data directory must not write to the developer's own.
	return append(append(env, "XDG_DATA_HOME=/dev/null"), extra...)
}

// Process is a program that runs beside a test and ends with it.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Write collects the program's output.
func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

// Output is all that it has written, to both streams.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Start runs a program. A failed test logs its output.
func Start(t testing.TB, env []string, program string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = Environment(env), p, p, time.Second
	Must(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait()
	}()
	t.Cleanup(func() {
		p.Stop()
		if t.Failed() {
			out := p.Output()
			t.Logf("%s %s:\n%s", filepath.Base(program), args[0], out[max(0, len(out)-4000):])
		}
	})
	return p
}

// Await waits for output that matches pattern, and returns the last submatch.
func (p *Process) Await(pattern string) string {
	p.t.Helper()
	var match []string
	Eventually(p.t, func() error {
		select {
		case <-p.exited:
			if !regexp.MustCompile(pattern).MatchString(p.Output()) {
				p.t.Fatalf("it exited without printing %q", pattern)
			}
		default:
		}
		if match = regexp.MustCompile(pattern).FindStringSubmatch(p.Output()); match == nil {
			return fmt.Errorf("nothing matches %q", pattern)
		}
		return nil
	})
	return match[len(match)-1]
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// ExitCode is how it ended. Call it after Wait.
func (p *Process) ExitCode() int { return p.cmd.ProcessState.ExitCode() }

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Stop asks the process to end, and fails the test if it does not.
func (p *Process) Stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	p.Wait()
}

// Wait waits for the process to end, and fails the test if it does not.
func (p *Process) Wait() {
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Error("a process did not end")
		_ = p.cmd.Process.Signal(syscall.SIGQUIT)
		<-p.exited
	}
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a program to its end.
func Run(t testing.TB, env []string, program string, args ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = Environment(env), &stdout, &stderr, time.Second
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		Must(t, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Redis is a real server that keeps its data over a Restart.
type Redis struct {
	*Process
	URL string
	dir string
}

// StartRedis starts a Redis that ends with the test.
func StartRedis(t testing.TB) *Redis {
	dir := TempDir(t)
	r := &Redis{URL: "unix://" + dir + "/sock", dir: dir, Process: &Process{t: t}}
	r.Restart()
	return r
}

// Restart starts the server again after Stop or Kill.
func (r *Redis) Restart() {
	r.Process = Start(r.t, nil, "redis-server", "--port", "0", "--unixsocket", r.dir+"/sock", "--dir", r.dir, "--save", "", "--appendonly", "yes")
	r.Await(`(?i)ready to accept connections`)
}
