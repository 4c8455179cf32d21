package link

import (
	"io"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTheFloorHoldsAnswersUnlessChromeDoes(t *testing.T) {
	withRig(t, Shape{Floor: 400 * ms}, func(t *testing.T, r *rig) {
		client, server := r.pair()
		ask := func(request string, thinking time.Duration) time.Duration {
			return timed(func() {
				must(io.WriteString(client, request))
				must(io.ReadFull(server, make([]byte, len(request))))
				time.Sleep(thinking)
				transfer(server, client, 10)
			})
		}
		const get = "GET / HTTP/1.1\r\n\r\n"
		near(t, "a quick server", ask(get, 100*ms), 400*ms, 0)
		near(t, "a slow server", ask(get, 900*ms), 900*ms, 0)
		near(t, "a socket's message", ask("\x81\x05hello", 0), 0, 0)
		defer r.Cover("192.0.2.1:8080")()
		near(t, "a request while another port is covered", ask(get, 0), 400*ms, 0)

		releases := make(chan func(), 1)
		time.AfterFunc(5*ms, func() { releases <- r.Cover("192.0.2.1") })
		near(t, "a request that Chrome tells of late", ask(get, 0), 5*ms, 0)
		(<-releases)()
		time.AfterFunc(50*ms, func() { r.SetShape(Shape{}) })
		near(t, "a request whose floor is lifted", ask(get, 0), 50*ms, 0)
	})
}

func TestRequestsAreSpottedInTLSHoweverItIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		record := func(kind byte, size int) []byte {
			return append([]byte{kind, 3, 3, byte(size >> 8), byte(size)}, rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "body")...)
		}
		stream, want := record(recordHandshake, 300), false
		for range rapid.IntRange(0, 4).Draw(t, "records") {
			kind, size := rapid.ByteRange(20, 23).Draw(t, "kind"), rapid.IntRange(0, 60).Draw(t, "size")
			stream, want = append(stream, record(kind, size)...), want || kind == recordData && size > maxControlRecord
		}
		var s spotter
		got := false
		for len(stream) > 0 {
			n := rapid.IntRange(1, len(stream)).Draw(t, "cut")
			got, stream = s.hasRequest(stream[:n]) || got, stream[n:]
		}
		if got != want {
			t.Fatalf("found a request: %t", got)
		}
	})
}

func FuzzSpotter(f *testing.F) {
	f.Add([]byte{recordHandshake, 3, 3, 0, 1, 0, recordData, 3, 3, 0, 99}, 7)
	f.Fuzz(func(t *testing.T, stream []byte, cut int) {
		if cut <= 0 || cut >= len(stream) || stream[0] != recordHandshake {
			return
		}
		var whole, parts spotter
		first, second := parts.hasRequest(stream[:cut]), parts.hasRequest(stream[cut:])
		if want := whole.hasRequest(stream); want != (first || second) {
			t.Errorf("whole it has a request: %t; in parts: %t and %t", want, first, second)
		}
	})
}
