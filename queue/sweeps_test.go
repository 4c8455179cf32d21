package queue

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/sweep/runner"
	ft "slowlane/internal/farmtest"
)

// sweepBench drives sweep.lua by hand, in place of workers.
type sweepBench struct {
	*Store
	t        *testing.T
	quota    int
	sessions map[string]int
}

func (b sweepBench) create(id, owner string, perOrigin int, lanes runner.Lanes) {
	r := &runner.Record{Format: runner.Format, ID: id, Caller: access.Caller{Owner: owner, Quotas: farm.Quotas{Sessions: b.quota}}, CreatedAt: farm.Now(), PerOrigin: perOrigin}
	for _, length := range lanes.Turns {
		for i := range length {
			r.Runs += lanes.Browsers[i%len(lanes.Browsers)]
		}
	}
	_, err := b.CreateSweep(b.t.Context(), r, runner.Content{Plan: []byte("{}")}, lanes)
	ft.Must(b.t, err)
}

func (b sweepBench) tend(window int) {
	ft.Must(b.t, b.TendSweeps(b.t.Context(), true, func() (runner.Window, error) {
		return runner.Window{Browsers: window, Sessions: b.sessions}, nil
	}))
}

// sent lists the turns in the window.
func (b sweepBench) sent() (turns []runner.Turn) {
	for _, name := range slices.Sorted(slices.Values(b.redis.HKeys(b.t.Context(), "slowlane:sweeps:turns").Val())) {
		id, place, _ := strings.Cut(name, "/")
		turn, err := turnAt(id, place)
		ft.Must(b.t, err)
		turns = append(turns, turn)
	}
	return turns
}

// lapse makes it seem that a turn has given no sign of life for long, on a farm that was up all the while.
func (b sweepBench) lapse(turn runner.Turn) {
	b.redis.ZAdd(b.t.Context(), "slowlane:sweeps:due", redis.Z{Member: turnName(turn)})
	b.redis.HSet(b.t.Context(), "slowlane:sweeps:shared", "steady", 0, "tended", time.Now().Add(time.Hour).UnixMilli())
}

func (b sweepBench) finish(turn runner.Turn) {
	claim, err := b.ClaimTurn(b.t.Context(), turn)
	ft.Must(b.t, err)
	_, err = b.RecordTurn(b.t.Context(), *claim, runner.Outcome{Runs: []byte("[]")})
	ft.Must(b.t, err)
}

func TestEveryTurnIsRecordedOnceWhateverHappens(t *testing.T) {
	store, _ := open(t, ft.StartRedis(t).URL)
	b, ctx := sweepBench{Store: store, t: t}, t.Context()
	rapid.Check(t, func(r *rapid.T) {
		b.redis.FlushAll(ctx)
		perOrigin, window := rapid.IntRange(1, 3).Draw(r, "per origin"), rapid.IntRange(1, 5).Draw(r, "window")
		lanes := runner.Lanes{Turns: rapid.SliceOfN(rapid.IntRange(1, 4), 1, 3).Draw(r, "lanes"), Browsers: rapid.SliceOfN(rapid.IntRange(1, 2), 1, 2).Draw(r, "browsers")}
		b.create("s", "", perOrigin, lanes)
		b.tend(window)
		var claims []runner.Claim // stale ones too
		holder, recorded := map[runner.Turn]int64{}, map[runner.Turn]string{}
		record := func(c runner.Claim) {
			ok, err := b.RecordTurn(ctx, c, runner.Outcome{Runs: fmt.Append(nil, c.Token)})
			if holder[c.Turn] == c.Token {
				recorded[c.Turn] = fmt.Sprint(c.Token)
				delete(holder, c.Turn)
			}
			if err != nil || ok != (recorded[c.Turn] == fmt.Sprint(c.Token)) {
				r.Fatalf("recording %+v gave %t, %v", c, ok, err)
			}
		}
		for step, sent := 0, b.sent(); len(sent) > 0; step, sent = step+1, b.sent() {
			perLane := map[int]int{}
			for _, turn := range sent {
				perLane[turn.Lane]++
				if perLane[turn.Lane] > perOrigin || len(sent) > window {
					r.Fatalf("%v are open", sent)
				}
			}
			turn, action := rapid.SampledFrom(sent).Draw(r, "turn"), rapid.IntRange(0, 3).Draw(r, "action")
			switch {
			case step > 12 && holder[turn] != 0:
				record(runner.Claim{Turn: turn, Token: holder[turn]})
			case step > 12 || action == 0 || len(claims) == 0:
				c, err := b.ClaimTurn(ctx, turn)
				if err != nil || (c != nil) != (holder[turn] == 0) {
					r.Fatalf("claiming %+v gave %+v, %v", turn, c, err)
				} else if c != nil {
					claims, holder[turn] = append(claims, *c), c.Token
				}
			case action == 1:
				record(rapid.SampledFrom(claims).Draw(r, "claim"))
			case action == 2:
				c := rapid.SampledFrom(claims).Draw(r, "claim")
				if held, err := b.RetryTurn(ctx, c, runner.RetryContended); err != nil || held != (holder[c.Turn] == c.Token) {
					r.Fatalf("retrying %+v gave %t, %v", c, held, err)
				} else if held {
					delete(holder, c.Turn)
				}
			default:
				b.lapse(turn)
				b.tend(window)
				delete(holder, turn)
			}
		}
		stored := map[runner.Turn]string{}
		ft.Must(t, b.EachTurn(ctx, "s", func(s runner.StoredTurn) error { stored[s.Turn] = string(s.Runs); return nil }))
		if s, err := b.Sweep(ctx, "s"); err != nil || s.State != farm.SweepDone || s.Recorded != s.Runs || s.Open != 0 || !maps.Equal(stored, recorded) {
			r.Fatalf("it ended as %+v, %v with %v, want %v", s, err, stored, recorded)
		}
	})
}

func TestSweepsShareTheWindow(t *testing.T) {
	inMemory, err := StartInMemory()
	ft.Must(t, err)
	t.Cleanup(inMemory.Stop)
	for name, url := range map[string]string{"Redis": ft.StartRedis(t).URL, "in memory": inMemory.URL} {
		t.Run(name, func(t *testing.T) {
			store, _ := open(t, url)
			b, ctx := sweepBench{Store: store, t: t}, t.Context()
			want := func(when, shares string) {
				t.Helper()
				got := ""
				for _, turn := range b.sent() {
					got += turn.Sweep
				}
				if got != shares {
					t.Errorf("%s the window holds %q, want %q", when, got, shares)
				}
			}
			long := runner.Lanes{Turns: []int{100}, Browsers: []int{1}}
			b.create("a", "ann", 100, long)
			b.tend(8)
			want("at first", "aaaaaaaa")
			b.create("b", "ann", 100, long)
			b.create("c", "bob", 100, long)
			for _, turn := range b.sent() {
				b.finish(turn)
			}
			want("with two owners", "aabbcccc")
			ft.Must(t, b.CancelSweep(ctx, "c"))
			want("after a cancel", "aaaabbbb")
			ft.Must(t, b.CancelSweep(ctx, "a"))
			ft.Must(t, b.CancelSweep(ctx, "b"))

			// A window of one goes round, and an origin at its cap holds up no other.
			b.tend(0)
			b.create("d", "", 1, runner.Lanes{Turns: []int{50, 50}, Browsers: []int{1}})
			b.create("e", "", 1, long)
			b.tend(1)
			for _, next := range "dede" {
				want("in turn", string(next))
				b.finish(b.sent()[0])
			}
			b.tend(8)
			want("at the caps", "dde")

			b.redis.ZAdd(ctx, "slowlane:sweeps:ended", redis.Z{Member: "a", Score: float64(time.Now().Add(-runner.Retention - time.Hour).UnixMilli())})
			b.tend(8)
			if kept, _, err := b.Sweeps(ctx, "ann", "", 10); err != nil || len(kept) != 1 || kept[0].ID != "b" || len(b.redis.Keys(ctx, keySweep+"a*").Val()) > 0 {
				t.Errorf("after a's retention ann has %v, %v", kept, err)
			}
			// The newest to end is so large that the store is full. Others' sweeps do not pay for it.
			b.redis.HIncrBy(ctx, keySweep+"e", "bytes", runner.MaxKeptSweepBytes)
			ft.Must(t, b.CancelSweep(ctx, "e"))
			b.tend(8)
			if kept, _, err := b.Sweeps(ctx, "", "", 10); err != nil || len(kept) != 3 || slices.ContainsFunc(kept, func(r *runner.Record) bool { return r.ID == "e" }) {
				t.Errorf("a full store keeps %v, %v", kept, err)
			}
			ft.Must(t, b.CancelSweep(ctx, "d"))

			// Sessions take from the quota, and a load step gets its room beside a long sweep.
			b.quota, b.sessions = 4, map[string]int{"cy": 4}
			b.create("f", "cy", 100, long)
			b.tend(8)
			want("with the quota in sessions", "")
			b.sessions = nil
			b.tend(8)
			want("with the quota free", "ffff")
			b.create("g", "cy", 1, runner.Lanes{Turns: []int{1}, Browsers: []int{4}})
			for _, turn := range b.sent() {
				b.finish(turn)
			}
			want("for a load step", "g")
		})
	}
}

func TestNoTurnIsLostForAnOutageOfRedis(t *testing.T) {
	store, _ := open(t, ft.StartRedis(t).URL)
	b, ctx := sweepBench{Store: store, t: t}, t.Context()
	b.create("s", "", 1, runner.Lanes{Turns: []int{1}, Browsers: []int{1}})
	b.tend(1)
	claim, err := b.ClaimTurn(ctx, b.sent()[0])
	ft.Must(t, err)
	b.lapse(claim.Turn)
	b.redis.HSet(ctx, "slowlane:sweeps:shared", "tended", time.Now().Add(-time.Minute).UnixMilli())
	b.tend(1)
	if held, err := b.KeepTurn(ctx, *claim); err != nil || !held {
		t.Errorf("the claim was taken away: %v", err)
	}
}

func TestEndedSweepsKeepToAShareOfRedisMemory(t *testing.T) {
	store, _ := open(t, ft.StartRedis(t).URL)
	b, ctx := sweepBench{Store: store, t: t}, t.Context()
	b.create("s", "", 1, runner.Lanes{Turns: []int{1}, Browsers: []int{1}})
	ft.Must(t, b.redis.HIncrBy(ctx, keySweep+"s", "bytes", 60<<20).Err())
	ft.Must(t, b.CancelSweep(ctx, "s"))
	for _, c := range []struct {
		memory string
		kept   int
	}{{"200mb", 1}, {"100mb", 0}} {
		ft.Must(t, b.redis.ConfigSet(ctx, "maxmemory", c.memory).Err())
		ft.Must(t, b.Ping(ctx))
		b.tend(1)
		if kept, _, err := b.Sweeps(ctx, "", "", 10); err != nil || len(kept) != c.kept {
			t.Errorf("a Redis of %s keeps %d sweeps of 60 MiB: %v", c.memory, len(kept), err)
		}
	}
}
