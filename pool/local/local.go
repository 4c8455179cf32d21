// Package local runs each lease agent as a process of this machine, in a
// session and a directory of its own. Chrome then has the operator's rights, so
// it is for one trusted person.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"slowlane/internal/wait"
	"slowlane/pool"
)

// The descriptors that an agent inherits.
const (
	ListenerFD = 3
	// LockFD is the agent's record, locked for as long as the agent lives. A
	// held lock is what shows that the process id in it is still the agent's.
	LockFD = 4
)

// Config describes the driver.
type Config struct {
	FarmID string
	// Command starts an agent. The driver adds --dir, --inherit and --memory-mb.
	Command []string
	// MemoryMB limits each agent with its browser; see LimitMemory. 0 is no limit.
	MemoryMB int
}

// Driver implements pool.Driver. An agent's directory is all that it knows of
// the agent, so any worker on the machine can take over.
type Driver struct {
	command  []string
	memoryMB int
	prefix   string // of the farm's directories
}

// New returns a driver that keeps its directories in the system's temporary one.
func New(c Config) *Driver {
	return &Driver{c.Command, c.MemoryMB, filepath.Join(os.TempDir(), "slowlane-"+c.FarmID[max(0, len(c.FarmID)-8):]+"-")}
}

// Describe implements pool.Driver.
func (d *Driver) Describe(context.Context) (pool.Place, error) {
	host, err := os.Hostname()
	return pool.Place{
		SharesCPU: true,
		Driver:    "local", Backend: fmt.Sprintf("local:%s:%d", host, os.Getuid()), Host: host,
		Cores: float64(runtime.GOMAXPROCS(0)), // which obeys affinity and a cgroup's quota
	}, err
}

func (d *Driver) dir(id string) string    { return d.prefix + id }
func (d *Driver) record(id string) string { return filepath.Join(d.dir(id), "agent") }

// Start implements pool.Driver.
func (d *Driver) Start(_ context.Context, spec pool.Spec) (string, error) {
	if err := os.Mkdir(d.dir(spec.ID), 0o700); err != nil {
		return "", err
	}
	record, err := os.OpenFile(d.record(spec.ID), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return "", err
	}
	defer record.Close()
	if _, err := fmt.Fprintln(record, spec.Worker); err != nil {
		return "", err
	}
	if err := syscall.Flock(int(record.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return "", err
	}
	defer socket.Close()
	// Not the worker's own stream, which the agent outlives.
	log, err := os.Create(filepath.Join(d.dir(spec.ID), "agent.log"))
	if err != nil {
		return "", err
	}
	defer log.Close()

	cmd := exec.Command(d.command[0], d.command[1:]...)
	cmd.Args = append(cmd.Args, "--dir", d.dir(spec.ID), "--inherit", "--memory-mb", strconv.Itoa(d.memoryMB))
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "SLOWLANE_") { // The agent must not hold the farm's secrets.
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, pool.SecretVariable+"="+spec.Secret)
	cmd.Stderr, cmd.ExtraFiles = log, []*os.File{socket, record}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	_, err = fmt.Fprintln(record, cmd.Process.Pid)
	go func() { _ = cmd.Wait() }() // It ends with the agent, which may be after this process.
	return listener.Addr().String(), err
}

// inspect reads an agent's record. pid is the agent's only while it is running.
func (d *Driver) inspect(id string) (worker string, pid int, running bool) {
	record, err := os.Open(d.record(id))
	if err != nil {
		return "", 0, false
	}
	defer record.Close()
	_, _ = fmt.Fscan(record, &worker, &pid)
	return worker, pid, syscall.Flock(int(record.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

// List implements pool.Driver.
func (d *Driver) List(context.Context) ([]pool.Found, error) {
	entries, err := os.ReadDir(filepath.Dir(d.prefix))
	var found []pool.Found
	for _, entry := range entries {
		id, ours := strings.CutPrefix(entry.Name(), filepath.Base(d.prefix))
		if !ours || !entry.IsDir() {
			continue
		}
		info, err := entry.Info()
		if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
			continue
		}
		// A new directory without a record is an agent that is being started.
		if worker, _, running := d.inspect(id); worker != "" || time.Since(info.ModTime()) > 5*time.Second {
			found = append(found, pool.Found{Instance: pool.Instance{ID: id, Worker: worker}, Running: running})
		}
	}
	return found, err
}

// Stop implements pool.Driver. It asks first, since the agent knows its Chrome.
func (d *Driver) Stop(ctx context.Context, id string) error {
	for start, asked := time.Now(), false; ; asked = true {
		_, pid, running := d.inspect(id)
		switch {
		case running && pid > 0 && !asked:
			_ = syscall.Kill(pid, syscall.SIGTERM)
		case running && pid > 0 && time.Since(start) > 2*time.Second:
			_ = syscall.Kill(-pid, syscall.SIGKILL)
		case !running && (pid == 0 || !killStrays(pid, filepath.Base(d.dir(id)))):
			// This fails while Chrome's helpers still write.
			if err := os.RemoveAll(d.dir(id)); err == nil || errors.Is(err, fs.ErrPermission) {
				return err
			}
		}
		if !wait.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("stopping agent %s: %w", id, context.Cause(ctx))
		}
	}
}
