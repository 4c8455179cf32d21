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
	// KindTunnel is a tunnel that is down, and KindRefusedAfar a closed port at the far end of one.
	KindTunnel      Kind = "tunnel"
	KindRefusedAfar Kind = "refused_afar"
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

// TunnelError is a connection that a tunnel to the caller's machine did not make. Its text is shown to users.
type TunnelError struct {
	Problem string
	// Refused says that the tunnel is up, and nothing listens at its far end.
	Refused bool
}

func (e *TunnelError) Error() string { return e.Problem }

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

// The errors of Failure.NetError that are followed by their cause.
const (
	// NetUpstream is a request that the upstream proxy did not carry.
	NetUpstream = "net::ERR_PROXY_CONNECTION_FAILED"
	// NetTunnel is one for a tunnel that is down.
	NetTunnel = "net::ERR_TUNNEL_CONNECTION_FAILED"
)

// NetError is the error that Chrome would have given without a proxy, or "" for the zero Failure.
func (f Failure) NetError() string {
	cause := " (" + f.Message + ")"
	return map[Kind]string{
		KindDNS:         "net::ERR_NAME_NOT_RESOLVED",
		KindRefused:     "net::ERR_CONNECTION_REFUSED",
		KindUnreachable: "net::ERR_ADDRESS_UNREACHABLE",
		KindTimeout:     "net::ERR_CONNECTION_TIMED_OUT",
		KindOffline:     "net::ERR_INTERNET_DISCONNECTED",
		KindUpstream:    NetUpstream + cause,
		KindTunnel:      NetTunnel + cause,
		KindRefusedAfar: "net::ERR_CONNECTION_REFUSED" + cause,
	}[f.Kind]
}

// FailureOf describes an error of a Route to a host, or of its Dial.
func FailureOf(host string, port uint16, err error) Failure {
	failure, _ := explain(target{host, port}, err)
	return failure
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
	tunnel, _ := errors.AsType[*TunnelError](err)
	switch {
	case tunnel != nil && tunnel.Refused:
		return failure(KindRefusedAfar, "%s", tunnel), replyRefused
	case tunnel != nil:
		return failure(KindTunnel, "%s", tunnel), replyFailure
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
