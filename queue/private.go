package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/alicebob/miniredis/v2"

	"slowlane/internal/wait"
)

// restartAfter keeps a server that cannot start from being tried without pause.
const restartAfter = 500 * time.Millisecond

// Private is a Redis that belongs to one process.
type Private struct {
	URL string
	// Description says which kind it is, and whether its records last.
	Description string
	// InMemory says that its records end with this process.
	InMemory bool
	// Stop ends it and waits for it.
	Stop func()
}

// FindServer returns the path of an installed Redis or Valkey server, or "".
func FindServer() string {
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// StartPrivate runs the installed server with its data in dir, and starts it again whenever it dies. With
// dir "", the data goes when it is stopped. scratch holds its socket, so its path must be short.
func StartPrivate(ctx context.Context, dir, scratch string) (*Private, error) {
	path := FindServer()
	if path == "" {
		return StartInMemory()
	}
	// A socket in a directory of our own needs no port and no password.
	sockets, err := os.MkdirTemp(scratch, "redis")
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(sockets, "sock")
	p := &Private{URL: (&url.URL{Scheme: "unix", Path: socket}).String(), Description: "a private " + filepath.Base(path)}
	args := []string{"--port", "0", "--unixsocket", socket, "--save", "", "--loglevel", "warning", "--appendonly", "yes"}
	end := syscall.SIGTERM
	if dir == "" {
		args = append(args, "--dir", sockets, "--appendfsync", "no")
		end = syscall.SIGKILL // It has nothing to save, and would take up to 100 ms to notice the other.
	} else {
		dir, _ = filepath.Abs(dir)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, errors.Join(err, os.RemoveAll(sockets))
		}
		args = append(args, "--dir", dir)
		p.Description += " that persists in " + dir
	}
	var started atomic.Bool
	var output []byte
	exited := make(chan struct{})
	stopping, stop := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(exited)
		runtime.LockOSThread() // the server dies with the thread that started it
		defer runtime.UnlockOSThread()
		output = runUntil(stopping, end, path, args)
		for started.Load() && wait.Sleep(stopping, restartAfter) {
			slog.Error("the private Redis has ended, and is started again", "output", string(output[max(0, len(output)-500):]))
			output = runUntil(stopping, end, path, args)
		}
	}()
	p.Stop = sync.OnceFunc(func() {
		stop()
		<-exited
		_ = os.RemoveAll(sockets)
	})
	for start := time.Now(); !answers(socket); {
		select {
		case <-exited:
			p.Stop()
			return nil, fmt.Errorf("%s exited as it started: %s", path, output[max(0, len(output)-500):])
		default:
		}
		if !wait.Sleep(ctx, 5*time.Millisecond) || time.Since(start) > time.Minute {
			p.Stop()
			return nil, fmt.Errorf("%s did not come up", path)
		}
	}
	started.Store(true)
	return p, nil
}

// runUntil runs the server, signals it to end when ctx does, and returns what it printed.
func runUntil(ctx context.Context, end syscall.Signal, path string, args []string) []byte {
	run := exec.CommandContext(ctx, path, args...)
	run.SysProcAttr, run.WaitDelay = serverAttributes(), 10*time.Second
	run.Cancel = func() error { return run.Process.Signal(end) }
	output, err := run.CombinedOutput()
	return fmt.Append(output, err)
}

// answers reports whether the server is up and has loaded its data.
func answers(socket string) bool {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	reply := make([]byte, 1)
	if _, err = conn.Write([]byte("DBSIZE\r\n")); err == nil {
		_, err = conn.Read(reply)
	}
	return err == nil && reply[0] == ':'
}

// StartInMemory runs a stand-in for Redis within this process.
func StartInMemory() (*Private, error) {
	server, password := miniredis.NewMiniRedis(), rand.Text()
	server.RequireAuth(password)
	if err := server.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var clock sync.WaitGroup
	clock.Go(func() { // miniredis lets no TTL pass by itself
		for last := time.Now(); wait.Sleep(ctx, time.Second); last = time.Now() {
			server.FastForward(time.Since(last))
		}
	})
	return &Private{
		URL:         "redis://:" + password + "@" + server.Addr(),
		InMemory:    true,
		Description: "in memory, so records end with this process; install redis-server to keep them",
		Stop: sync.OnceFunc(func() {
			cancel()
			clock.Wait()
			server.Close()
		}),
	}, nil
}
