package egress

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

// takeOverEvery is how often a claim that another process still has is asked for.
const takeOverEvery = 10 * time.Millisecond

// A claim is an abstract socket. Those are no files, and like ports they belong
// to a network namespace.
func socket(name string) *net.UnixAddr { return &net.UnixAddr{Net: "unixgram", Name: "@" + name} }

func hold(name string) (release func(), err error) {
	conn, err := net.ListenUnixgram("unixgram", socket(name))
	if errors.Is(err, syscall.EADDRINUSE) {
		return takeOver(name), nil
	}
	return func() { _ = conn.Close() }, err
}

// takeOver holds name as soon as the port's last holder, who is on its way out, lets it go.
func takeOver(name string) (release func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var holding sync.WaitGroup
	holding.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(takeOverEvery) {
			if conn, err := net.ListenUnixgram("unixgram", socket(name)); err == nil {
				<-ctx.Done()
				_ = conn.Close()
			}
		}
	})
	return func() {
		cancel()
		holding.Wait()
	}
}

// held takes any doubt, such as running out of descriptors, for a claim.
func held(name string) bool {
	conn, err := net.DialUnix("unixgram", nil, socket(name))
	if err == nil {
		_ = conn.Close()
	}
	return !errors.Is(err, syscall.ECONNREFUSED)
}
