package link

import (
	"bytes"
	"io"
	"strings"
	"testing"
)

const (
	hello    = "\x05\x01\x00"
	accepted = "\x05\x00"
	noAddr   = "\x00\x01\x00\x00\x00\x00\x00\x00"
)

var handshakes = map[string]struct{ in, target, out string }{
	"name":             {hello + "\x05\x01\x00\x03\x09Shop.test\x01\xbb", "shop.test:443", accepted},
	"IPv4":             {hello + "\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50", "192.0.2.1:80", accepted},
	"IPv6":             {hello + "\x05\x01\x00\x04" + strings.Repeat("\x00", 15) + "\x01\x00\x50", "[::1]:80", accepted},
	"address as name":  {hello + "\x05\x01\x00\x03\x10::ffff:192.0.2.1\x00\x50", "192.0.2.1:80", accepted},
	"several methods":  {"\x05\x02\x02\x00" + "\x05\x01\x00\x03\x01a\x00\x50", "a:80", accepted},
	"nothing":          {"", "", ""},
	"HTTP":             {"GET / HTTP/1.1\r\n\r\n", "", ""},
	"password only":    {"\x05\x01\x02", "", "\x05\xff"},
	"cut short":        {hello + "\x05\x01\x00\x03\x09shop", "", accepted},
	"version 4 later":  {hello + "\x04\x01\x00\x01", "", accepted + "\x05\x01" + noAddr},
	"UDP":              {hello + "\x05\x03\x00\x01\xc0\x00\x02\x01\x00\x50", "", accepted + "\x05\x07" + noAddr},
	"unknown address":  {hello + "\x05\x01\x00\x09", "", accepted + "\x05\x08" + noAddr},
	"empty name":       {hello + "\x05\x01\x00\x03\x00\x00\x50", "", accepted + "\x05\x08" + noAddr},
	"a line in a name": {hello + "\x05\x01\x00\x03\x03a\nb\x00\x50", "", accepted + "\x05\x08" + noAddr},
}

func shake(in string) (to target, out, unread string, err error) {
	r, w := strings.NewReader(in), new(bytes.Buffer)
	to, err = handshake(struct {
		io.Reader
		io.Writer
	}{r, w})
	return to, w.String(), in[len(in)-r.Len():], err
}

func TestHandshake(t *testing.T) {
	for name, c := range handshakes {
		to, out, _, err := shake(c.in)
		if out != c.out || (err == nil) != (c.target != "") || err == nil && to.String() != c.target {
			t.Errorf("%s: got %v, reply %q, error %v; want %q, reply %q", name, to, out, err, c.target, c.out)
		}
	}
}

func FuzzHandshake(f *testing.F) {
	for _, c := range handshakes {
		f.Add(c.in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		to, out, unread, err := shake(in)
		if err != nil {
			if strings.HasPrefix(out, accepted+"\x05\x00") {
				t.Fatalf("replied %q to a request refused with %v", out, err)
			}
			return
		}
		if to.host == "" || to.host != canonical(to.host) || out != accepted {
			t.Fatalf("accepted host %q with reply %q", to.host, out)
		}
		request := in[:len(in)-len(unread)]
		if again, _, rest, err := shake(request + "payload"); again != to || rest != "payload" || err != nil {
			t.Fatalf("with a payload: got %v, %v, and %q is left", again, err, rest)
		}
		if _, _, _, err := shake(request[:len(request)-1]); err == nil {
			t.Fatal("accepted the request without its last byte")
		}
	})
}
