package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/alicebob/miniredis/v2"

	"slowlane/farm"
)

// Private is a Redis that belongs to one process.
type Private struct {
	URL string
	// Description says which kind it is, and whether its records last.
	Description string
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

// StartPrivate runs the installed server with its data in dir, or an in-memory
// one if none is installed. With dir "", nothing is kept on disk.
func StartPrivate(ctx context.Context, dir string) (*Private, error) {
	path := FindServer()
	if path == "" {
		return startInMemory()
	}
	// A socket in a directory of our own needs no port and no password. It is
	// not in dir, because the path of a socket must be short.
	sockets, err := os.MkdirTemp("", "slowlane-redis-")
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(sockets, "sock")
	p := &Private{URL: (&url.URL{Scheme: "unix", Path: socket}).String(), Description: "a private " + filepath.Base(path)}
	args := []string{"--port", "0", "--unixsocket", socket, "--save", "", "--loglevel", "warning", "--dir", sockets}
	if dir != "" {
		dir, _ = filepath.Abs(dir)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, errors.Join(err, os.RemoveAll(sockets))
		}
		args = append(args, "--dir", dir, "--appendonly", "yes")
		p.Description += " that persists in " + dir
	}
	var output []byte
	exited := make(chan struct{})
	stopping, stop := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(exited)
		runtime.LockOSThread() // the server dies with the thread that started it
		defer runtime.UnlockOSThread()
		output = runUntil(stopping, path, args)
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
		if !farm.Sleep(ctx, 5*time.Millisecond) || time.Since(start) > time.Minute {
			p.Stop()
			return nil, fmt.Errorf("%s did not come up", path)
		}
	}
	return p, nil
}

// runUntil runs the server, asks it to end when ctx does, and returns what it printed.
func runUntil(ctx context.Context, path string, args []string) []byte {
	run := exec.CommandContext(ctx, path, args...)
	run.SysProcAttr, run.WaitDelay = serverAttributes(), 10*time.Second
	run.Cancel = func() error { return run.Process.Signal(syscall.SIGTERM) }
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

func startInMemory() (*Private, error) {
	server, password := miniredis.NewMiniRedis(), rand.Text()
	server.RequireAuth(password)
	if err := server.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var clock sync.WaitGroup
	clock.Go(func() { // miniredis lets no TTL pass by itself
		for last := time.Now(); farm.Sleep(ctx, time.Second); last = time.Now() {
			server.FastForward(time.Since(last))
		}
	})
	return &Private{
		URL:         "redis://:" + password + "@" + server.Addr(),
		Description: "in memory, so records end with this process; install redis-server to keep them",
		Stop: sync.OnceFunc(func() {
			cancel()
			clock.Wait()
			server.Close()
		}),
	}, nil
}
