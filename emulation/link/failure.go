package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"slowlane/emulation/egress"
)

// Kind is why a connection failed.
type Kind string

// The kinds of Failure.
const (
	KindDNS         Kind = "dns"
	KindRefused     Kind = "refused"
	KindUnreachable Kind = "unreachable"
	KindTimeout     Kind = "timeout"
	KindOffline     Kind = "offline"
	KindUpstream    Kind = "upstream"
)

// Failure is a connection that could not be made, or that going offline cut.
type Failure struct {
	Kind Kind
	// Message names the host and the cause, and no address of this machine or
	// of its resolver.
	Message string
	// Port is the port that was asked for, and At is when it failed.
	Port int
	At   time.Time
}

var errOffline = errors.New("the link is offline")

// lookupError is an error of the resolver.
type lookupError struct{ error }

func (e lookupError) Unwrap() error { return e.error }

// Failure returns why the last failed connection to host (a name or an address,
// without a port) failed, unless one to the same port has succeeded since.
// Chrome reports every cause as ERR_SOCKS_CONNECTION_FAILED. The failure is
// on record before Chrome hears of it, and is kept for the last 1024 hosts.
func (p *Proxy) Failure(host string) (Failure, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failures.get(canonical(host))
}

// explain returns the Failure that err stands for, and its SOCKS reply.
func explain(to target, err error) (Failure, byte) {
	failure := func(kind Kind, format string, subject any) Failure {
		return Failure{kind, fmt.Sprintf(format, subject), int(to.port), time.Now()}
	}
	dns, _ := errors.AsType[*net.DNSError](err)
	_, lookup := errors.AsType[lookupError](err)
	netErr, _ := errors.AsType[net.Error](err)
	upstream, _ := errors.AsType[*egress.UpstreamError](err)
	switch {
	case errors.Is(err, errOffline):
		return failure(KindOffline, "cannot reach %s: the network is set to Offline", to), replyNetUnreachable
	case errors.Is(err, errNoPolicy):
		return failure(KindUnreachable, "cannot reach %s before the lease begins", to), replyNotAllowed
	case upstream != nil:
		return failure(KindUpstream, "%s", upstream), replyFailure
	case lookup && dns != nil && dns.IsNotFound:
		return failure(KindDNS, "the name %s was not found in DNS", to.host), replyHostUnreachable
	case lookup:
		return failure(KindDNS, "the DNS lookup of %s failed", to.host), replyHostUnreachable
	case errors.Is(err, syscall.ECONNREFUSED):
		return failure(KindRefused, "%s refused the connection", to), replyRefused
	case errors.Is(err, context.DeadlineExceeded), netErr != nil && netErr.Timeout():
		return failure(KindTimeout, "connecting to %s timed out", to), replyExpired
	}
	f := failure(KindUnreachable, "cannot reach %s", to)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		f.Message += ": " + errno.Error()
	}
	return f, replyHostUnreachable
}
