package egress

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// world is DNS and a network in memory. No test here opens a real connection.
type world struct {
	names  map[string]string
	claims map[string]string // address to owner
	// serve is the far end of each connection.
	serve  func(net.Conn)
	dialed []string
}

func (w *world) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, err error) {
	for a := range strings.FieldsSeq(w.names[host]) {
		addrs = append(addrs, netip.MustParseAddr(a))
	}
	if addrs == nil {
		err = &net.DNSError{Name: host, IsNotFound: true}
	}
	return addrs, err
}

func (w *world) gate(p Policy) *Gate {
	return NewGate(p, Machine{
		Resolver: w, Nets: prefixes("192.168.7.2/24", "2001:db8:7::2/64"),
		Claimed: func(owner string, at netip.AddrPort) bool { return w.claims[at.String()] == owner },
		Dial: func(_ context.Context, _, addr string) (net.Conn, error) {
			w.dialed = append(w.dialed, addr)
			ours, theirs := net.Pipe()
			if w.serve != nil {
				go w.serve(theirs)
			}
			return ours, nil
		},
	})
}

// verdict is what the address is, if it is denied, and else "".
func (w *world) verdict(t interface{ Fatalf(string, ...any) }, p Policy, addr string) string {
	w.dialed = nil
	conn, err := w.gate(p).DialContext(context.Background(), "tcp", addr)
	if denied, ok := errors.AsType[*Denied](err); ok && w.dialed == nil {
		return denied.What
	} else if err != nil {
		t.Fatalf("%s: %v, after dialling %v", addr, err, w.dialed)
	}
	_ = conn.Close()
	return ""
}

func rules(text string) Rules {
	r, err := ParseRules(text)
	if err != nil {
		panic(err)
	}
	return r
}

func TestWhatIsNotPublicNeedsToBeOpenOrListed(t *testing.T) {
	var w world
	for what, hosts := range map[string]string{
		"":                     "192.0.2.1 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::192.0.2.1 2002:c000:201::1 ::ffff:192.0.2.1",
		"a loopback address":   "127.0.0.1 127.9.9.9 ::1 0.0.0.0 :: localhost LOCALHOST. a.localhost ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
		"a link-local address": "169.254.1.1 fe80::1 fe80::1%eth0",
		"a private address": "10.0.0.1 172.16.0.1 172.31.255.255 192.168.0.1 100.64.0.1 100.127.0.1 fc00::1 fd12::1 ::ffff:10.0.0.1 ::ffff:0:10.0.0.1 " +
			"64:ff9b::10.0.0.1 2002:a00:1::1 2001:0:c000:201::f5ff:fffe 2001:db8::5efe:10.0.0.1",
		"a reserved address": "0.1.2.3 192.0.0.8 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 ff02::1 fec0::1 100::1 64:ff9b:1::192.0.2.1",
	} {
		for host := range strings.FieldsSeq(hosts) {
			addr := net.JoinHostPort(host, "80")
			if got := w.verdict(t, Policy{}, addr); got != what {
				t.Errorf("%s is %q, want %q", host, got, what)
			}
			for _, p := range []Policy{{Open: true}, {Allow: rules("0.0.0.0/0,::/0")}, {Allow: rules("*")}} {
				if got := w.verdict(t, p, addr); got != "" {
					t.Errorf("%s is denied as %s under %+v", host, got, p)
				}
			}
		}
	}
}

func TestNothingAllowsMetadataTheFarmOrLeases(t *testing.T) {
	w := world{
		names: map[string]string{
			"harmless.test": "192.0.2.1 169.254.169.254", "alias.test": "10.0.0.6", "metadata.google.internal": "192.0.2.1",
			"farm.test": "192.0.2.9", "shop.test": "192.0.2.9",
		},
		claims: map[string]string{"127.0.0.1:40001": Leases, "[::]:7700": "ours", "127.0.0.1:7800": "another farm"},
	}
	own := rules("10.0.0.6:6379,farm.test:443")
	for what, addrs := range map[string]string{
		whatMetadata: "169.254.169.254:80 169.254.170.2:80 100.100.100.200:80 168.63.129.16:80 [fd00:ec2::254]:80 [::ffff:169.254.169.254]:80 " +
			"[64:ff9b::a9fe:a9fe]:80 [64:ff9b:1::a9fe:a9fe]:80 [2002:a9fe:a9fe::]:80 [fe80::a9fe:a9fe%eth0]:80 harmless.test:80 Metadata.Google.Internal.:80",
		whatFarm:  "10.0.0.6:6379 alias.test:6379 FARM.test.:443 localhost:7700 127.0.0.2:7700 [::1]:7700 0.0.0.0:7700 192.168.7.2:7700",
		whatLease: "127.0.0.1:40001 localhost:40001 [::]:40001 [::ffff:127.0.0.1]:40001",
		"":        "10.0.0.6:80 shop.test:443 192.168.7.3:7700 127.0.0.1:7800 127.0.0.1:3000 192.0.2.1:7701",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			for _, p := range []Policy{{Open: true}, {Allow: rules("*,0.0.0.0/0,::/0")}} {
				p.Own, p.Farm = own, "ours"
				if got := w.verdict(t, p, addr); got != what {
					t.Errorf("%s is %q, want %q", addr, got, what)
				}
			}
		}
	}
	for _, container := range []string{"172.18.0.5:7701", "127.0.0.1:7701", "[2001:db8:7::9]:7701"} {
		if got := w.verdict(t, Policy{Allow: rules("*")}, container); got != whatLease {
			t.Errorf("%s is %q, want a lease", container, got)
		}
	}
}

func TestAllowListsOnlyWhatItNames(t *testing.T) {
	w := world{names: map[string]string{}}
	p := Policy{Allow: rules("10.1.0.0/16, 10.2.0.1:8080, Staging.test., *.corp.test, localhost:3000, [fd00::1]:443, bücher.test")}
	for addr, allowed := range map[string]bool{
		"10.1.255.1:1": true, "10.2.0.1:8080": true, "staging.test:443": true, "a.b.corp.test:80": true, "localhost:3000": true,
		"[fd00::1]:443": true, "xn--bcher-kva.test:80": true, "[64:ff9b::10.1.0.1]:80": true,
		"10.2.0.1:80": false, "10.0.255.1:80": false, "a.staging.test:80": false, "corp.test:80": false, "notcorp.test:80": false,
		"localhost:3001": false, "127.0.0.1:3000": false, "[fd00::1]:80": false, "[::1%.corp.test]:80": false,
	} {
		host, _, _ := net.SplitHostPort(addr)
		w.names[host] = "10.9.9.9"
		if got := w.verdict(t, p, addr); (got == "") != allowed {
			t.Errorf("%s is %q, want allowed: %v", addr, got, allowed)
		}
	}
}

func TestOnlyAJudgedAddressIsDialled(t *testing.T) {
	w := world{names: map[string]string{"shop.test": "10.0.0.1 192.0.2.1"}}
	if got := w.verdict(t, Policy{}, "shop.test:80"); got != "" || !slices.Equal(w.dialed, []string{"192.0.2.1:80"}) {
		t.Errorf("got %q and dialled %v", got, w.dialed)
	}
	w.names["shop.test"] = "10.0.0.1"
	_, err := w.gate(Policy{}).DialContext(t.Context(), "tcp", "shop.test:80")
	if want := "the egress policy denies shop.test:80: it is a private address; allow it with the farm's --allow-net shop.test"; err == nil || err.Error() != want {
		t.Errorf("after the name changed its answer: %v", err)
	}
}

func TestAnIPv4AddressIsJudgedTheSameInEveryWrapping(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var w world
		first := rapid.SampledFrom([]byte{10, 100, 127, 169, 172, 192, 198, 203, 240}).Draw(t, "first")
		v4 := netip.AddrFrom4([4]byte(append([]byte{first}, rapid.SliceOfN(rapid.Byte(), 3, 3).Draw(t, "rest")...)))
		want := w.verdict(t, Policy{}, v4.String()+":80")
		sixToFour := netip.AddrFrom16([16]byte(slices.Concat([]byte{0x20, 2}, v4.AsSlice(), make([]byte, 10))))
		for _, wrapped := range []string{"::ffff:" + v4.String(), "64:ff9b::" + v4.String(), sixToFour.String()} {
			if got := w.verdict(t, Policy{}, "["+wrapped+"]:80"); got != want {
				t.Fatalf("%s is %q, but %s is %q", v4, want, wrapped, got)
			}
		}
	})
}

func TestRulesAsPeopleWriteThem(t *testing.T) {
	if got, want := rules("\ufeff10.1.2.3/8 ,\r\n\r\n SHOP.Test.,,[::1]\t::ffff:10.0.0.0/104\r\n"), rules("10.0.0.0/8,shop.test,::1,10.0.0.0/8"); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for text, cause := range map[string]string{
		"10.0.0.0/33": "CIDR", "http://me:secret@shop.test/": "URL", "shop.test:0": "port", "shop.test:http": "port", "10.0.0": "not an address",
		"10.0.*.*": "not an address", "a*.test": "not an address", "a..test": "not an address", "10.0.0.1-10.0.0.9": "not an address",
		strings.Repeat("a,", MaxRules+1): "more than",
	} {
		if _, err := ParseRules(text); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40s: got %v, want %q", text, err, cause)
		}
	}
}

// The worker reads the flags and the agent the JSON: both must hold one policy.
func FuzzRulesReachTheAgentUnchanged(f *testing.F) {
	f.Add("10.0.0.0/8,*.corp.test:443,*,[fd00::/8]:80,[::1]:3000,fe80::1%eth0,bücher.test,_x.test,*:80")
	f.Fuzz(func(t *testing.T, text string) {
		allow, err := ParseRules(text)
		if err != nil {
			return
		}
		var got Policy
		data, _ := json.Marshal(Policy{Allow: allow})
		if err := json.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, Policy{Allow: allow}) {
			t.Fatalf("%q became %s, then %v, %v", text, data, got.Allow, err)
		}
	})
}

func TestAClaimLastsUntilItIsReleased(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	at := listener.Addr().(*net.TCPAddr).AddrPort()
	release, err := Claim("test", at.String())
	if err != nil {
		t.Fatal(err)
	}
	if !claimed("test", at) || claimed("other", at) {
		t.Error("the claim is not its owner's alone")
	}
	release()
	if claimed("test", at) {
		t.Error("the claim outlived its release")
	}
}
