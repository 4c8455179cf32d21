package egress

import (
	"net"
	"testing"
	"time"
)

func TestAPortsNextHolderTakesOverItsClaim(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	at := listener.Addr().(*net.TCPAddr).AddrPort()
	var releases [2]func()
	for i := range releases {
		if releases[i], err = Claim("test", at.String()); err != nil {
			t.Fatal(err)
		}
	}
	releases[0]()
	for deadline := time.Now().Add(time.Minute); !claimed("test", at); time.Sleep(takeOverEvery) {
		if time.Now().After(deadline) {
			t.Fatal("the port is in use, and nobody claims it")
		}
	}
	releases[1]()
	if claimed("test", at) {
		t.Error("the claim outlived its release")
	}
}
