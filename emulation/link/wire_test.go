package link

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func TestTransferTime(t *testing.T) {
	for name, c := range map[string]struct {
		shape    Shape
		bytes    int
		down, up time.Duration
	}{
		"unshaped":             {Shape{}, 1 << 20, 0, 0},
		"negative":             {Shape{Down: -1, Up: math.NaN(), RTT: -1, Jitter: -1}, 1 << 20, 0, 0},
		"a rate each way":      {Shape{Down: 200_000, Up: 50_000}, 400_000, 2000 * ms, 8000 * ms},
		"one way only":         {Shape{Up: 50_000}, 400_000, 0, 8000 * ms},
		"crawling":             {Shape{Down: 2, Up: 0.5}, 10, 5000 * ms, 20_000 * ms},
		"gigabit":              {Shape{Down: 125e6, Up: 125e6}, 12_500_000, 100 * ms, 100 * ms},
		"half the RTT":         {Shape{RTT: 100 * ms}, 1, 50 * ms, 50 * ms},
		"the first window":     {Shape{RTT: 100 * ms}, 14_600, 50 * ms, 50 * ms},
		"one byte more":        {Shape{RTT: 100 * ms}, 14_601, 150 * ms, 150 * ms},
		"four windows":         {Shape{RTT: 100 * ms}, 15 * 14_600, 350 * ms, 350 * ms},
		"four and a byte":      {Shape{RTT: 100 * ms}, 15*14_600 + 1, 450 * ms, 450 * ms},
		"delay counts once":    {Shape{Down: 50_000, Up: 25_000, RTT: 200 * ms}, 500_000, 10_100 * ms, 20_100 * ms},
		"a wait for the first": {Shape{Down: 146_000, Up: 146_000, RTT: 150 * ms}, 146_000, 1135 * ms, 1135 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, c.shape, func(t *testing.T, r *rig) {
				client, server := r.pair()
				near(t, "down", transfer(server, client, c.bytes), c.down, ms/100)
				near(t, "up", transfer(client, server, c.bytes), c.up, ms/100)
				synctest.Wait()
				n := int64(c.bytes)
				if got, want := r.Traffic(), (Traffic{Down: n, Up: n, Connections: 1, Open: 1}); got != want {
					t.Errorf("traffic = %+v, want %+v", got, want)
				}
			})
		})
	}
}

func TestAWarmConnectionFillsALongFatLink(t *testing.T) {
	withRig(t, Shape{Down: 10e6, RTT: 600 * ms}, func(t *testing.T, r *rig) {
		client, server := r.pair()
		transfer(server, client, 10e6)
		time.Sleep(time.Minute) // Idling saves up no burst.
		near(t, "20 MB", transfer(server, client, 20e6), 2300*ms, ms)
	})
}

func TestTwelveTransfersShareOneLink(t *testing.T) {
	withRig(t, Shape{Down: 120_000, Up: 60_000}, func(t *testing.T, r *rig) {
		var all sync.WaitGroup
		for range 12 {
			client, server := r.pair()
			// Each ends within the last round of turns.
			all.Go(func() { near(t, "down", transfer(server, client, 100_000), 9925*ms, 76*ms) })
			all.Go(func() { near(t, "up", transfer(client, server, 100_000), 19_850*ms, 151*ms) })
		}
		near(t, "everything", timed(all.Wait), 20_000*ms, ms)
	})
}

func TestSharesAreInBytesAndNotSavedUp(t *testing.T) {
	withRig(t, Shape{Down: 100_000}, func(t *testing.T, r *rig) {
		bulk, bulkServer := r.pair()
		client, server := r.pair()
		go flood(bulkServer)
		go drain(bulk)
		time.Sleep(10 * time.Second)

		near(t, "a small reply beside a download", transfer(server, client, 100), 8*ms, 8*ms)
		go func() {
			for range 1000 {
				_, _ = server.Write(make([]byte, 100))
			}
		}()
		near(t, "small writes", timed(func() { must(io.CopyN(io.Discard, client, 100_000)) }), 2000*ms, 45*ms)
	})
}

func TestTheRoundTripHoldsOnABusyLink(t *testing.T) {
	withRig(t, Shape{Down: 187_500, Up: 48_000, RTT: 50 * ms}, func(t *testing.T, r *rig) {
		for range 12 {
			client, server := r.pair()
			go flood(client)
			go flood(server)
			go drain(client)
			go drain(server)
		}
		time.Sleep(time.Second)
		client, server := r.pair()
		for range 50 {
			near(t, "a round trip", transfer(client, server, 8)+transfer(server, client, 8), 50*ms, ms)
		}
	})
}

func TestSmallMessagesCannotOutrunTheRate(t *testing.T) {
	withRig(t, Shape{Down: 50_000}, func(t *testing.T, r *rig) {
		for i := range 20 {
			client, server := r.pair()
			go drain(client)
			go func() {
				for err := error(nil); err == nil; {
					_, err = server.Write(make([]byte, 20+i*i))
				}
			}()
		}
		time.Sleep(10 * time.Second)
		if got := r.Traffic().Down; got < 499_000 || got > 501_000 {
			t.Errorf("%d bytes in 10 s, want 500000", got)
		}
	})
}

func TestBackPressure(t *testing.T) {
	for _, c := range []struct {
		shape        Shape
		conns, write int
		reading      bool
		limit        int64
	}{
		{Shape{}, 1, 4096, false, 64 << 10},
		{Shape{Down: 50_000, RTT: 400 * ms}, 1, 4096, true, 128 << 10},
		{Shape{Down: 50_000, RTT: 400 * ms}, 1, 4096, false, 128 << 10},
		{Shape{RTT: 10 * ms}, 1, 4096, false, 9 << 20},
		{Shape{RTT: 10 * ms}, 1, 1, false, 9000},
		{Shape{RTT: 10 * ms}, 20, 4096, false, 34 << 20},
	} {
		withRig(t, c.shape, func(t *testing.T, r *rig) {
			var taken atomic.Int64
			for range c.conns {
				client, server := r.pair()
				if c.reading {
					go drain(client)
				}
				go func() {
					for buf := make([]byte, c.write); taken.Load() < 10*c.limit; {
						n, err := server.Write(buf)
						taken.Add(int64(n))
						if err != nil {
							return
						}
					}
				}()
			}
			time.Sleep(time.Minute)
			if held := taken.Load() - r.Traffic().Down; held > c.limit {
				t.Errorf("%+v: the proxy holds %d bytes", c, held)
			}
		})
	}
}

func TestAStalledReaderLeavesTheLinkToOthers(t *testing.T) {
	withRig(t, Shape{Down: 100_000}, func(t *testing.T, r *rig) {
		_, stalled := r.pair()
		go flood(stalled)
		time.Sleep(5 * time.Second)
		client, server := r.pair()
		near(t, "100 kB", transfer(server, client, 100_000), 1000*ms, ms)
	})
}

func TestAChangeReachesOpenConnections(t *testing.T) {
	for name, c := range map[string]struct {
		from, to Shape
		want     time.Duration
	}{
		"faster":            {Shape{Down: 100_000}, Shape{Down: 300_000}, 2000 * ms},
		"slower":            {Shape{Down: 300_000}, Shape{Down: 100_000}, 2000 * ms},
		"the same":          {Shape{Down: 100_000}, Shape{Down: 100_000}, 4000 * ms},
		"out of a crawl":    {Shape{Down: 1e-300}, Shape{}, 1000 * ms},
		"out of a long RTT": {Shape{RTT: time.Hour}, Shape{}, 1000 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Shape{}, func(t *testing.T, r *rig) {
				client, server := r.pair()
				r.SetShape(c.from)
				time.AfterFunc(time.Second, func() { r.SetShape(c.to) })
				near(t, "400 kB", transfer(server, client, 400_000), c.want, 15*ms)
			})
		})
	}
}

func TestJitter(t *testing.T) {
	trips := func(seed int64) (trips []time.Duration) {
		withRig(t, Shape{RTT: 100 * ms, Jitter: 40 * ms, Seed: seed}, func(_ *testing.T, r *rig) {
			client, server := r.pair()
			for range 400 {
				trips = append(trips, transfer(client, server, 1)+transfer(server, client, 1))
			}
		})
		return trips
	}
	got := trips(1)
	if !slices.Equal(got, trips(1)) {
		t.Error("one seed gave two series")
	}
	if slices.Equal(got, trips(2)) {
		t.Error("two seeds gave one series")
	}
	slices.Sort(got)
	near(t, "the fastest trip", got[0], 65*ms, 5*ms)
	near(t, "the median trip", got[200], 100*ms, 3*ms)
	near(t, "the slowest trip", got[399], 135*ms, 5*ms)
}

func TestHalfClose(t *testing.T) {
	withRig(t, Shape{RTT: 100 * ms}, func(t *testing.T, r *rig) {
		client, server := r.pair()
		say := func(from, to memConn, text string) {
			start := time.Now()
			_, _ = io.WriteString(from, text)
			_ = from.CloseWrite()
			if got, err := io.ReadAll(to); string(got) != text || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, text)
			}
			near(t, text, time.Since(start), 50*ms, 0)
		}
		say(client, server, "the question")
		time.Sleep(time.Hour)
		say(server, client, "the answer")
		synctest.Wait()
		if open := r.Traffic().Open; open != 0 {
			t.Errorf("%d connections are open", open)
		}
	})
}

// A beacon sent as a tab closes must arrive, whatever the server says meanwhile.
func TestLastWordsOutliveTheirSender(t *testing.T) {
	withRig(t, Shape{Up: 1000, RTT: 100 * ms}, func(t *testing.T, r *rig) {
		client, server := r.pair()
		_, _ = client.Write(make([]byte, 5000))
		client.Close()
		go flood(server)
		if got, _ := io.ReadAll(server); len(got) != 5000 {
			t.Errorf("%d of 5000 bytes arrived", len(got))
		}
	})
}

func TestBytesArriveIntactUnderChangingShapes(t *testing.T) {
	rate := rapid.SampledFrom([]float64{0, 300, 35_000, 1e6, 1e9})
	delay := rapid.SampledFrom([]time.Duration{0, 0, ms, 150 * ms, 2000 * ms})
	shape := rapid.Custom(func(t *rapid.T) Shape {
		return Shape{Down: rate.Draw(t, "down"), Up: rate.Draw(t, "up"), RTT: delay.Draw(t, "rtt"), Jitter: delay.Draw(t, "jitter")}
	})
	rapid.Check(t, func(t *rapid.T) {
		shapes := rapid.SliceOfN(shape, 1, 12).Draw(t, "shapes")
		streams := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(1, 70_000), 0, 6), 2, 8).Draw(t, "writes")
		pause := rapid.SampledFrom([]time.Duration{0, ms, 40 * ms, 700 * ms}).Draw(t, "pause")
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newRig(Shape{})
			defer r.Close()
			var all sync.WaitGroup
			errs := make([]error, len(streams))
			for i := 0; i+1 < len(streams); i += 2 {
				client, server := r.pair()
				all.Go(func() { errs[i] = stream(client, server, streams[i], pause, byte(i)) })
				all.Go(func() { errs[i+1] = stream(server, client, streams[i+1], pause, byte(i+1)) })
			}
			for _, s := range shapes {
				r.SetShape(s)
				time.Sleep(100 * ms)
			}
			all.Wait()
			synctest.Wait()
			for _, err := range errs {
				if err != nil {
					t.Fatal(err)
				}
			}
			if open, held := r.Traffic().Open, r.up.held+r.down.held; open != 0 || held != 0 {
				t.Fatalf("%d connections and %d bytes are left", open, held)
			}
		})
	})
}

// stream sends random bytes in writes of the given sizes, and checks what arrives.
func stream(from memConn, to net.Conn, writes []int, pause time.Duration, seed byte) error {
	var want []byte
	go func() {
		defer func() { _ = from.CloseWrite() }()
		random := rand.NewChaCha8([32]byte{seed})
		for _, n := range writes {
			b := make([]byte, n)
			_, _ = random.Read(b)
			want = append(want, b...)
			_, _ = from.Write(b)
			time.Sleep(pause)
		}
	}()
	got, err := io.ReadAll(to)
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("stream %d differs: %d bytes sent, %d received", seed, len(want), len(got))
	}
	return err
}

func TestTheLinkIsFullAfterSlowStartBytes(t *testing.T) {
	for _, s := range []Shape{{Down: 35_000, RTT: 800 * ms}, {Down: 200_000, RTT: 150 * ms}, {Down: 1_125_000, RTT: 170 * ms}, {Down: 1e5, RTT: ms}} {
		withRig(t, s, func(t *testing.T, r *rig) {
			client, server := r.pair()
			go flood(server)
			must(io.CopyN(io.Discard, client, int64(SlowStartBytes(s.Down, s.RTT))+1))
			near(t, "a second's bytes", timed(func() { must(io.CopyN(io.Discard, client, int64(s.Down))) }), time.Second, 2*s.lane(s.Down).airtime(mss))
		})
	}
}
