package egress

import (
	"errors"
	"net"
	"syscall"
)

// A claim is an abstract socket. Those are no files, and like ports they belong
// to a network namespace.
func socket(name string) *net.UnixAddr { return &net.UnixAddr{Net: "unixgram", Name: "@" + name} }

func hold(name string) (release func(), err error) {
	conn, err := net.ListenUnixgram("unixgram", socket(name))
	if errors.Is(err, syscall.EADDRINUSE) { // The port's last holder is still on its way out.
		return func() {}, nil
	}
	return func() { _ = conn.Close() }, err
}

// held takes any doubt, such as running out of descriptors, for a claim.
func held(name string) bool {
	conn, err := net.DialUnix("unixgram", nil, socket(name))
	if err == nil {
		_ = conn.Close()
	}
	return !errors.Is(err, syscall.ECONNREFUSED)
}
