package ledger

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"slowlane/farm"
)

func placed(l Ledger, now time.Time) (ids []string) {
	placements, _ := l.Plan(now)
	for _, p := range placements {
		ids = append(ids, p.SessionID)
	}
	return ids
}

func run(id, owner string) Claim {
	return Claim{ID: id, Owner: owner, Since: ledgerNow, Run: true, Reserve: true, CPU: cpuOf("governor", 4)}
}

func holding(c Claim) Claim {
	c.Worker, c.Host, c.Share = "w", "a", 0.5
	return c
}

func oneWorker(cores float64, slots int) []farm.WorkerInfo {
	return []farm.WorkerInfo{{ID: "w", Host: "a", Cores: cores, Slots: slots}}
}

func TestOwnersShareTheSlotsEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := Ledger{Workers: oneWorker(100, rapid.IntRange(1, 12).Draw(t, "slots"))}
		asked, quota := map[string]int{}, map[string]int{"a": 0, "b": 0, "c": rapid.IntRange(1, 4).Draw(t, "quota")}
		for i, owner := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "a", "b", "c"}), 0, 30).Draw(t, "owners") {
			l.Waiting = append(l.Waiting, Claim{ID: fmt.Sprint(owner, asked[owner]), Owner: owner, Quota: quota[owner], Since: ledgerNow.Add(time.Duration(i))})
			asked[owner]++
		}
		got := map[string]int{}
		for _, id := range placed(l, ledgerNow) {
			if owner := id[:1]; id != fmt.Sprint(owner, got[owner]) {
				t.Fatalf("%s overtook an earlier session of its owner", id)
			}
			got[id[:1]]++
		}
		asked["c"] = min(asked["c"], quota["c"])
		if got["c"] > quota["c"] {
			t.Fatalf("c holds %d, over its quota", got["c"])
		}
		for owner := range asked {
			if got[owner] < asked[owner] && (got[owner]+1 < max(got["a"], got["b"], got["c"]) || got["a"]+got["b"]+got["c"] < l.Workers[0].Slots) {
				t.Fatalf("%s still waits, with %v placed of %v", owner, got, asked)
			}
		}
	})
}

func TestAGroupIsPlacedWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := anyLedger.Draw(t, "ledger")
		size := rapid.IntRange(2, 8).Draw(t, "size")
		present := size - rapid.IntRange(0, 1).Draw(t, "missing")
		for i := range present {
			c := run(fmt.Sprint("member", i), "")
			c.Group, c.GroupSize = "g", size
			l.Waiting = append(l.Waiting, c)
		}
		placements, _ := l.Plan(ledgerNow)
		members := 0
		for _, p := range placements {
			if strings.HasPrefix(p.SessionID, "member") {
				members++
				if free, leases, _ := books(l, p.Worker.Host); l.Leased(p.Worker.ID) >= p.Worker.Slots || leases > 0 && p.Share > free+1e-6 {
					t.Fatalf("%s does not fit on %s", p.SessionID, p.Worker.ID)
				}
			}
			l.Held = append(l.Held, Claim{Worker: p.Worker.ID, Host: p.Worker.Host, Share: p.Share})
		}
		if members != 0 && members != size {
			t.Fatalf("%d of %d were placed, with %d waiting", members, size, present)
		}
	})
}

func TestWhoGoesFirst(t *testing.T) {
	group := func(n int) (claims []Claim) {
		for i := range n {
			c := run(fmt.Sprint("g", i), "")
			c.Group, c.GroupSize = "g", n
			claims = append(claims, c)
		}
		return claims
	}
	session := Claim{ID: "session", Since: ledgerNow.Add(time.Minute), CPU: cpuOf("cdp", 4)}
	broken := farm.WorkerInfo{ID: "broken", Host: "b", Cores: 8, Slots: 8, Problem: "no Docker"}
	threeRuns := slices.Repeat([]Claim{holding(run("old", ""))}, 3)
	for name, c := range map[string]struct {
		l    Ledger
		age  time.Duration
		want []string
	}{
		"a session goes before a sweep's runs, however long they have waited": {
			Ledger{Workers: oneWorker(8, 4), Held: threeRuns, Waiting: []Claim{run("run", ""), session}}, time.Minute, []string{"session"}},
		"but not for ever before an owner's only run": {
			Ledger{Workers: oneWorker(8, 1), Waiting: []Claim{run("run", ""), session}}, time.Minute, []string{"run"}},
		"runs leave the CPU that a session waits for": {
			Ledger{Workers: oneWorker(2, 9), Held: threeRuns, Waiting: []Claim{session, run("run", "")}}, 0, nil},
		"and that a group waits for": {
			Ledger{Workers: oneWorker(2, 9), Held: threeRuns, Waiting: append(group(3), run("run", ""))}, 0, nil},
		"unless the group could not start without them either": {
			Ledger{Workers: oneWorker(2, 9), Held: threeRuns, Waiting: append(group(5), run("run", ""))}, 0, []string{"run"}},
		"however long that group has waited": {
			Ledger{Workers: oneWorker(2, 9), Held: []Claim{holding(session)}, Waiting: append(group(4), run("run", ""))}, time.Minute, []string{"run"}},
		"a worker that cannot start browsers gets nothing while another can": {
			Ledger{Workers: append(oneWorker(8, 3), broken), Held: threeRuns, Waiting: []Claim{session}}, 0, nil},
		"but alone it does, so that the session hears why": {
			Ledger{Workers: []farm.WorkerInfo{broken}, Waiting: []Claim{session}}, 0, []string{"session"}},
		"a group that is half placed is finished first": {
			Ledger{Workers: oneWorker(8, 2), Held: []Claim{holding(group(2)[0])}, Waiting: []Claim{session, group(2)[1]}}, 0, []string{"g1"}},
		"the sweep of an owner who holds less goes first": {
			Ledger{Workers: oneWorker(2, 9), Held: threeRuns, Waiting: []Claim{run("more", ""), run("other", "b")}}, 0, []string{"other"}},
	} {
		if got := placed(c.l, ledgerNow.Add(c.age)); !slices.Equal(got, c.want) {
			t.Errorf("%s: placed %v, want %v", name, got, c.want)
		}
	}
}

func TestOneTeamsSessionsKeepOnlyHalfAHostFromThoseWhoWait(t *testing.T) {
	session := func(id, owner string) Claim {
		return Claim{ID: id, Owner: owner, Since: ledgerNow, Reserve: true, Worker: "w", Host: "a", Share: 1}
	}
	for name, test := range map[string]struct {
		holders []string
		waited  time.Duration
		want    []string
	}{
		"at first the reservations hold": {[]string{"greedy", "greedy"}, 0, nil},
		"then others get half":           {[]string{"greedy", "greedy"}, Ageing, []string{"r1", "r2"}},
		"two teams have a fair share":    {[]string{"greedy", "third"}, Ageing, nil},
		"the admin may keep it all":      {[]string{"", ""}, Ageing, nil},
		"one's own sessions count whole": {[]string{"modest", "modest"}, Ageing, nil},
	} {
		l := Ledger{
			Workers: oneWorker(2, 8), Held: []Claim{session("s1", test.holders[0]), session("s2", test.holders[1])},
			Waiting: []Claim{run("r1", "modest"), run("r2", "modest"), run("r3", "modest")},
		}
		if got := placed(l, ledgerNow.Add(test.waited)); !slices.Equal(got, test.want) {
			t.Errorf("%s: placed %v, want %v", name, got, test.want)
		}
	}
}

func TestARunWaitsForItsWorkerWhileThatIsThere(t *testing.T) {
	bound := run("second", "a")
	bound.On = "w"
	l := Ledger{Workers: append(oneWorker(2, 1), farm.WorkerInfo{ID: "other", Host: "b", Cores: 2, Slots: 1}), Held: []Claim{holding(run("first", "a"))}, Waiting: []Claim{bound}}
	if ids := placed(l, ledgerNow); len(ids) > 0 {
		t.Errorf("%v took another worker", ids)
	}
	l.Workers = l.Workers[1:]
	if ids := placed(l, ledgerNow); len(ids) != 1 {
		t.Error("it waits for a worker that is gone")
	}
}
