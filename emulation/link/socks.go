package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// The part of SOCKS5 (RFC 1928) that Chrome speaks: CONNECT, no authentication.
const (
	socksVersion = 5
	methodNone   = 0
	methodRefuse = 0xff
	cmdConnect   = 1

	addrIPv4 = 1
	addrName = 3
	addrIPv6 = 4

	replyOK              = 0
	replyFailure         = 1
	replyNotAllowed      = 2
	replyNetUnreachable  = 3
	replyHostUnreachable = 4
	replyRefused         = 5
	replyExpired         = 6
	replyBadCommand      = 7
	replyBadAddress      = 8
)

// target is where a client asks to be connected.
type target struct {
	host string // as canonical returns it
	port uint16
}

func (t target) String() string { return net.JoinHostPort(t.host, strconv.Itoa(int(t.port))) }

// canonical gives every spelling of a host one form. A last dot stays, because
// it tells the resolver to leave out its search domains.
func canonical(host string) string {
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return ip.Unmap().String()
	}
	return strings.ToLower(host)
}

// handshake reads a client's greeting and request, and not a byte more. It
// answers a request that it refuses; the caller answers any other with reply.
func handshake(c io.ReadWriter) (target, error) {
	r := fieldReader{r: c}
	if v := r.byte(); r.err == nil && v != socksVersion {
		return target{}, fmt.Errorf("not SOCKS5: the first byte is %#x", v)
	}
	methods := r.bytes(int(r.byte()))
	if r.err != nil {
		return target{}, r.err
	}
	if bytes.IndexByte(methods, methodNone) < 0 {
		_, err := c.Write([]byte{socksVersion, methodRefuse})
		return target{}, errors.Join(errors.New("the client insists on authentication"), err)
	}
	if _, err := c.Write([]byte{socksVersion, methodNone}); err != nil {
		return target{}, err
	}

	refuse := func(code byte, why string) (target, error) {
		return target{}, errors.Join(errors.New(why), reply(c, code))
	}
	head := r.bytes(4) // version, command, reserved, kind of address
	var host string
	switch {
	case r.err != nil:
		return target{}, r.err
	case head[0] != socksVersion:
		return refuse(replyFailure, "the request is not SOCKS5")
	case head[3] == addrIPv4:
		host = netip.AddrFrom4([4]byte(r.bytes(4))).String()
	case head[3] == addrIPv6:
		host = netip.AddrFrom16([16]byte(r.bytes(16))).String()
	case head[3] == addrName:
		host = string(r.bytes(int(r.byte())))
	default:
		return refuse(replyBadAddress, "unknown kind of address")
	}
	port := binary.BigEndian.Uint16(r.bytes(2))
	switch {
	case r.err != nil:
		return target{}, r.err
	case head[1] != cmdConnect:
		return refuse(replyBadCommand, "only CONNECT is offered")
	case host == "" || strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' }):
		return refuse(replyBadAddress, "the host is empty or not printable ASCII")
	}
	return target{canonical(host), port}, nil
}

// ReadConnect takes a client's handshake up to its request, and returns the HOST:PORT that it asks for. It is
// for a relay in front of a Proxy, which then gives the answer.
func ReadConnect(client io.ReadWriter) (hostPort string, err error) {
	to, err := handshake(client)
	return to.String(), err
}

func reply(w io.Writer, code byte) error {
	_, err := w.Write([]byte{socksVersion, code, 0, addrIPv4, 0, 0, 0, 0, 0, 0})
	return err
}

// fieldReader reads fields of known size. After an error it returns zeros.
type fieldReader struct {
	r   io.Reader
	err error
}

func (r *fieldReader) bytes(n int) []byte {
	b := make([]byte, n)
	if r.err == nil {
		_, r.err = io.ReadFull(r.r, b)
	}
	return b
}

func (r *fieldReader) byte() byte { return r.bytes(1)[0] }
