package egress

import (
	"net/netip"
	"slices"
)

// metadata is where clouds hand a machine its credentials.
var metadata = prefixes(
	"169.254.169.0/24",      // nearly all of them
	"169.254.170.0/24",      // AWS tasks and pods
	"169.254.0.23/32",       // Tencent
	"169.254.42.42/32",      // Scaleway
	"100.100.100.200/32",    // Alibaba
	"168.63.129.16/32",      // Azure's host agent
	"192.0.0.192/32",        // Oracle
	"fd00:ec2::/64",         // AWS
	"fd20:ce::254/128",      // Google
	"fd00:42::42/128",       // Scaleway
	"fd00:c1::/64",          // Oracle
	"fd00:a9fe:a9fe::1/128", // Akamai
	"fe80::a9fe:a9fe/128",   // OpenStack
)

var metadataNames = []string{"metadata.google.internal", "metadata.goog", "instance-data.ec2.internal", "metadata.tencentyun.com"}

var (
	sharedSpace = netip.MustParsePrefix("100.64.0.0/10") // carrier-grade NAT, and many VPNs and clusters
	reserved    = prefixes("0.0.0.0/8", "192.0.0.0/24", "192.88.99.0/24", "198.18.0.0/15", "224.0.0.0/3")
	globalIPv6  = netip.MustParsePrefix("2000::/3")

	// Ranges that carry an IPv4 address in their last four bytes.
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	endsInIPv4 = prefixes("64:ff9b::/96", "64:ff9b:1::/48", "::/96", "::ffff:0:0:0/96")
	sixToFour  = netip.MustParsePrefix("2002::/16")
	teredo     = netip.MustParsePrefix("2001::/32")

	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
)

func prefixes(list ...string) (out []netip.Prefix) {
	for _, p := range list {
		out = append(out, netip.MustParsePrefix(p))
	}
	return out
}

func within(list []netip.Prefix, a netip.Addr) bool {
	return slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(a) })
}

// plain drops what would keep an address from matching its range.
func plain(a netip.Addr) netip.Addr { return a.WithZone("").Unmap() }

// meanings lists every address at which a connection to a may arrive.
func meanings(a netip.Addr) []netip.Addr {
	a = plain(a)
	b := a.As16()
	inner := func(at int) netip.Addr { return netip.AddrFrom4([4]byte(b[at:])) }
	switch {
	case a.IsUnspecified(): // The kernel takes it for this machine.
		return []netip.Addr{loopback4, netip.IPv6Loopback()}
	case a.Is4(), a.IsLoopback():
		return []netip.Addr{a}
	case within(endsInIPv4, a):
		return []netip.Addr{inner(12), a}
	case sixToFour.Contains(a):
		return []netip.Addr{inner(2), a}
	case teredo.Contains(a): // its server, and its client with every bit flipped
		return []netip.Addr{inner(4), netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]}), a}
	case b[8]&^2 == 0 && b[9] == 0 && b[10] == 0x5e && b[11] == 0xfe: // ISATAP
		return []netip.Addr{inner(12), a}
	}
	return []netip.Addr{a}
}

// internal names the kind of a plain address, or returns "" for a public one.
func internal(a netip.Addr) string {
	switch {
	case a.IsLoopback():
		return "a loopback address"
	case a.IsLinkLocalUnicast():
		return "a link-local address"
	case a.IsPrivate(), sharedSpace.Contains(a):
		return "a private address"
	case within(reserved, a), !a.Is4() && !globalIPv6.Contains(a) && !nat64.Contains(a):
		return "a reserved address"
	}
	return ""
}
