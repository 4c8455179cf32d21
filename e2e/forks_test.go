package e2e

import (
	"encoding/base64"
	"fmt"
	"image"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/writesite"
)

func TestForks(t *testing.T) {
	l := newForkLab(t)
	t.Run("no write leaves over HTTP", func(t *testing.T) { forkWritesOnce(t, l.open(t, l.site.URL+"/")) })
	t.Run("no write leaves over HTTPS", func(t *testing.T) { forkWritesOnce(t, l.open(t, l.site.SecureURL+"/")) })
	for _, test := range []struct {
		name string
		run  func(*testing.T, *forkLab)
	}{
		{"snapshot", forkSnapshot}, {"tree", forkTree}, {"commit", forkCommits}, {"commit at once", forkCommitsAtOnce}, {"scheduling", forkScheduling},
		{"bad input", forkBadInput}, {"failures", forkFailures}, {"owners", forkOwners},
		{"MCP", func(t *testing.T, l *forkLab) {
			l.site.Reset()
			l.farm.Node(nil, "clients/speculate.js", l.site.URL)
			forking{observed{t: t}, l.site}.wantWrites("buy-coffee")
		}},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, l) })
	}
}

func forkWritesOnce(t *testing.T, s forking) {
	request := "{" + branches(clicks("#fire")+`, {"action": "wait", "target": "#fired", "timeout_ms": 60000}`, clicks("#form"), clicks("#buy")) + "}"
	f := s.fork("%s", request)
	if outcomes(f) != "done 2, done 1, done 1" || f.Branches[1].BlockedWrites != 1 || f.Branches[2].BlockedWrites != 1 {
		t.Fatalf("%s", f)
	}
	for _, channel := range writesite.Channels {
		if !slices.ContainsFunc(f.Branches[0].HeldBack, func(r farm.GatedRequest) bool { return strings.Contains(r.URL, "/write/"+channel) }) {
			t.Errorf("the branch does not report its write by %s", channel)
		}
	}
	s.wantWrites()
	if f = s.discard(f); f.State != farm.ForkDiscarded || slices.ContainsFunc(f.Branches, func(b farm.Branch) bool { return b.Open }) {
		t.Errorf("after a discard: %+v", f)
	}
	s.wantWrites()

	f = s.fork("%s", request)
	replies := make([]farm.CommitReply, 3)
	var calls sync.WaitGroup
	for i := range replies {
		calls.Go(func() {
			var err error
			if replies[i], err = s.f.Commit(t.Context(), s.ID, f.ID, farm.CommitRequest{BranchID: f.Branches[2].ID}); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	first := slices.DeleteFunc(replies, func(r farm.CommitReply) bool { return r.Repeated })
	if len(first) != 1 || first[0].SentCount != 1 || first[0].TabID != 2 || s.eval("!!document.querySelector('#bought')") != true {
		t.Errorf("three commits at once gave %+v", first)
	}
	_, err := s.f.Release(t.Context(), s.ID)
	ft.Must(t, err)
	s.wantWrites("order")
}

func forkSnapshot(t *testing.T, l *forkLab) {
	s := l.open(t, "/forks/form.html")
	s.steps(evals("keep('other')"))
	other, err := s.f.SaveState(t.Context(), s.ID, farm.SaveStateRequest{})
	ft.Must(t, err)
	s.steps(evals("keep('parent')") + `, {"action": "fill", "target": "#password", "value": "hunter22"}, {"action": "check", "target": "#agree"},
		{"action": "select", "target": "#country", "value": "France"}, {"action": "select", "target": "#city", "value": "Paris"},
		{"action": "fill", "target": "#inner", "value": "shadow"}, {"action": "fill", "target": "#note", "value": "framed"},
		{"action": "fill", "target": "#name", "value": "Ada"}, ` + evals("scrollTo(0, 700)"))
	s.wantWrites("opened", "autosave")
	const kept, entered = "kept=parent,parent,parent,parent", "Ada,hunter22,true,Paris,shadow,framed,name,700"

	look := evals("kept()") + "," + evals("entered()")
	f := s.fork(`{"budget": {"parallel": 1}, "branches": [{"steps": [%s]}, {"steps": [%s]}, {"state_id": %q, "steps": [%[2]s]}]}`,
		evals("keep('branch').then(kept)"), look+","+clicks("#send"), other.ID)
	for i, want := range [][]string{{"kept=branch,branch,branch,branch"}, {kept, entered}, {"kept=other,other,other,other", strings.Replace(entered, "hunter22", "", 1)}} {
		b := f.Branches[i]
		for j := range want {
			if len(b.Results) <= j || b.Results[j].Value != want[j] || len(b.Differences) > 0 {
				t.Fatalf("want %s in %s", want[j], b)
			}
		}
	}
	if got := s.eval("kept().then((k) => [k, entered(), localStorage.loads].join(' '))"); got != kept+" "+entered+" 1" || len(s.observe("tabs").Tabs) != 1 {
		t.Errorf("the parent has %q", got)
	}
	// Neither the write of loading the page nor the saving of its form is sent again.
	reply := s.commit(f, farm.CommitRequest{BranchID: f.Branches[1].ID})
	if reply.Results[0].Value != kept || reply.Results[1].Value != entered || len(reply.HeldBack) != 2 {
		t.Errorf("the commit gave %+v", reply)
	}
	s.wantWrites("opened", "autosave", "send-Ada")

	// What only the heap or the disk holds is not copied, and the branch says so.
	s.steps(evals("document.body.prepend(Object.assign(document.createElement('p'), {textContent: 'In memory'}))") +
		`, {"action": "upload", "target": "#file", "files": [{"name": "a.txt", "text": "a"}]}`)
	f = s.fork(`{"branches": [{}]}`)
	if got := strings.Join(f.Branches[0].Differences, "; "); got != `text is missing: "In memory"; fields were not restored: "input#file"` {
		t.Errorf("the differences are %s", got)
	}
}

func forkTree(t *testing.T, l *forkLab) {
	s, ctx := l.open(t, "/forks/shop.html"), t.Context()
	snapshot := s.observe("snapshot").Text
	f := s.fork("{%s}", branches(clicks(s.ref(snapshot, `link "Tea"`)), clicks("#gone"), clicks("#broken")))
	tea, gone, broken := f.Branches[0], f.Branches[1], f.Branches[2]
	if f.Winner != tea.ID || !strings.Contains(gone.String(), "HTTP status 404") || !strings.Contains(broken.String(), "missing is not defined") || broken.Score >= tea.Score {
		t.Fatalf("%s", f)
	}
	for what, want := range map[string]string{"text": "All about tea", "network_waterfall": "item.html?tea", "tabs": "item.html?tea", "actions": "Tea", "storage": "", "har": ".har"} {
		if seen, err := s.f.ObserveBranch(ctx, s.ID, f.ID, tea.ID, what, farm.ObserveOptions{}); err != nil || !strings.Contains(seen.String(), want) {
			t.Errorf("the branch's %s: %v\n%s", what, err, &seen)
		}
	}
	if own := s.observe("network_waterfall?query=item.html"); own.Total != 0 || len(s.observe("errors").Errors) > 0 {
		t.Errorf("the parent has recorded its branches: %s", &own)
	}

	// A ref of the branch serves for more steps, and in its children, but never in the parent.
	wish, buy := s.ref(tea.Snapshot, `button "Wish"`), s.ref(tea.Snapshot, `button "Buy"`)
	_, err := s.f.Steps(ctx, s.ID, decoded[farm.StepsRequest](t, `{"steps": [%s]}`, clicks(wish)))
	wantForkError(t, err, "stale_ref", wish)
	more, err := s.f.BranchSteps(ctx, s.ID, f.ID, tea.ID, decoded[farm.StepsRequest](t, `{"steps": [%s]}`, clicks(wish)))
	if err != nil || more.Branch.StepsDone != 2 || more.Branch.BlockedWrites != 1 || len(more.Errors) > 0 {
		t.Fatalf("more steps gave %+v, %v", more, err)
	}
	f, err = s.f.ForkBranch(ctx, s.ID, f.ID, tea.ID, decoded[farm.ForkRound](t, `{"strategy": "beam", "goal": {"write": "POST /write/buy-*"}, %s}`, branches(clicks("#wish"), clicks(buy))))
	if err != nil || len(f.Branches) != 5 || f.Winner != f.Branches[4].ID || f.Branches[4].ParentID != tea.ID {
		t.Fatalf("forking again gave %s, %v", f, err)
	}
	s.wantWrites()

	reply := s.commit(f, farm.CommitRequest{})
	s.wantWrites("wish-tea", "buy-tea")
	if m := reply.Telemetry; !*reply.GoalReached || m.Steps != 6 || m.WastedSteps != 3 || m.BlockedWrites != 3 || m.CacheHits == 0 || m.CommitMS <= 0 {
		t.Errorf("the commit gave %+v", reply)
	}
	if css, item := s.site.Reads("/forks/shop.css"), s.site.Reads("/forks/item.html"); css != 1 || item != 1 {
		t.Errorf("for five branches and a commit, the site sent its style %d times and the item %d times", css, item)
	}
	ft.Eventually(t, func() error {
		list, err := s.f.Forks(ctx, s.ID, farm.ShowForkRequest{Thumbnails: true})
		ft.Must(t, err)
		if len(list.Forks) != 1 || list.Forks[0].State != farm.ForkCommitted || list.Forks[0].Committed != f.Winner {
			t.Fatalf("the list is %+v", list)
		}
		for _, b := range list.Forks[0].Branches {
			data, _ := strings.CutPrefix(b.Thumbnail, "data:image/jpeg;base64,")
			if size, _, err := image.DecodeConfig(base64.NewDecoder(base64.StdEncoding, strings.NewReader(data))); err == nil && size.Width == 320 && !b.Open {
				return nil
			}
		}
		return fmt.Errorf("no branch has a thumbnail: %+v", list)
	})
}

func forkCommits(t *testing.T, l *forkLab) {
	session := l.open(t, "/forks/shop.html")
	at := func(t *testing.T, path string) forking {
		l.soldOut.Store(false)
		s := session.in(t)
		s.steps(fmt.Sprintf(`{"action": "navigate", "value": %q}`, l.site.URL+path))
		return s
	}
	t.Run("stops where an element is gone", func(t *testing.T) {
		s := at(t, "/stock")
		f := s.fork(`{"branches": [{"steps": [%s, {"action": "wait", "value": 1}, {"action": "click", "target": "#pay", "timeout_ms": 500}, %s]}]}`, clicks("#reserve"), clicks("#tip"))
		l.soldOut.Store(true)
		for range 2 {
			reply, err := s.f.Commit(t.Context(), s.ID, f.ID, farm.CommitRequest{})
			wantForkError(t, err, "diverged", "step 3 (click)")
			if reply.FailedStep != 3 || len(reply.Sent) != 1 || !strings.HasSuffix(reply.Sent[0].URL, "/write/reserve") || len(reply.Differences) == 0 {
				t.Errorf("the reply is %+v", reply)
			}
			s.wantWrites("reserve")
		}
		if going := s.steps(clicks("#reserve")); going.TabID == f.TabID {
			t.Errorf("the parked tab %d is still the active one", f.TabID)
		}
		s.wantWrites("reserve", "reserve")
	})
	t.Run("stops on another page that looks alike", func(t *testing.T) {
		s := at(t, "/stock")
		f := s.fork(`{"branches": [{"steps": [{"action": "navigate", "value": "%s/moving"}, %s]}]}`, l.site.URL, clicks("#buy"))
		l.soldOut.Store(true)
		_, err := s.f.Commit(t.Context(), s.ID, f.ID, farm.CommitRequest{})
		wantForkError(t, err, "diverged", "step 2 (click): the tab is at "+l.site.URL+"/forks/item.html?coffee")
		s.wantWrites()
	})
	t.Run("in the parent, whose memory it needs", func(t *testing.T) {
		s := at(t, "/forks/shop.html")
		s.steps(clicks("#count"))
		tabs := len(s.observe("tabs").Tabs)
		f := s.fork("{%s}", branches(clicks("#count", "#more", "#secret")))
		reply := s.commit(f, farm.CommitRequest{In: farm.CommitInParent})
		if reply.TabID != f.TabID || reply.SentCount != 1 || s.eval("String(window.clicks)") != "2" || len(s.observe("tabs").Tabs) != tabs {
			t.Errorf("the reply is %+v", reply)
		}
		s.wantWrites("secret")
	})
	t.Run("through dialogs and popups", func(t *testing.T) {
		s := at(t, "/forks/shop.html")
		f := s.fork("{%s}", branches(clicks("#ask")+`, {"action": "dialog", "value": "accept"}, `+clicks("#popup")))
		_, err := s.f.BranchSteps(t.Context(), s.ID, f.ID, f.Branches[0].ID, decoded[farm.StepsRequest](t, `{"tab_id": 2, "steps": [%s, {"action": "tab_close"}]}`, clicks("#buy")))
		ft.Must(t, err)
		s.commit(f, farm.CommitRequest{})
		s.wantWrites("asked", "buy-popup")
	})
	t.Run("without the write that the page made on a timer", func(t *testing.T) {
		const visited = `{"action": "wait", "target": "#visited"}`
		s := at(t, "/timer?ms=1000")
		s.steps(clicks("#idle") + ", " + visited)
		// Neither a step before the write nor another request that is held back hides it.
		f := s.fork(`{"writes": {"unsafe_gets": ["/pixel"]}, %s}`, branches(visited))
		if reply := s.commit(f, farm.CommitRequest{}); reply.SentCount != 0 || len(reply.HeldBack) != 2 {
			t.Errorf("the reply is %+v", reply)
		}
		s.wantWrites("visit")
	})
	t.Run("nor the one that came long after the load", func(t *testing.T) {
		const visited = `{"action": "wait", "target": "#visited", "timeout_ms": 60000}`
		s := at(t, "/timer?ms=4500")
		s.steps(visited)
		f := s.fork(`{"branches": [{"steps": []}]}`)
		if reply := s.commit(f, farm.CommitRequest{}); reply.SentCount != 0 || len(reply.HeldBack) != 1 {
			t.Errorf("the reply is %+v", reply)
		}
		s.steps(visited)
		s.wantWrites("visit")
	})
	t.Run("closing the branch's own tab in a step that it had not come to", func(t *testing.T) {
		s := at(t, "/forks/shop.html")
		before := len(s.observe("tabs").Tabs)
		f := s.fork(`{"budget": {"steps": 1}, %s}`, branches(`{"action": "tab_new", "value": "`+l.site.URL+`/stock?extra"}, {"action": "tab_close", "value": 2}`))
		s.commit(f, farm.CommitRequest{BranchID: f.Branches[0].ID})
		if tabs := s.observe("tabs"); len(tabs.Tabs) != before+1 || strings.Contains(tabs.String(), "?extra") {
			t.Errorf("the tabs are %s", &tabs)
		}
	})
	t.Run("in another language", func(t *testing.T) {
		l.site.Mux.HandleFunc("/language", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			fmt.Fprintf(w, "<title>%.2s</title>", r.Header.Get("Accept-Language"))
		})
		s, title := at(t, "/language"), evals("document.title")
		for _, locale := range []string{"de-DE", "fr-FR"} {
			f := s.fork(`{"determinism": {"locale": %q}, %s}`, locale, branches(title))
			if a, b := f.Branches[0].Results[0].Value, s.commit(f, farm.CommitRequest{}).Results[0].Value; a != b || !strings.Contains(fmt.Sprint(a), locale[:2]) {
				t.Errorf("under %s the branch read %v, and the commit %v", locale, a, b)
			}
		}
		before := l.site.Reads("/language")
		s.discard(s.fork(`{"prefetch": {"off": true}, "determinism": {"locale": "fr-FR"}, %s}`, branches(title)))
		if l.site.Reads("/language") != before {
			t.Error("the page was fetched again, although its language is the same")
		}
	})
	t.Run("with the same random numbers and clock", func(t *testing.T) {
		s := at(t, "/forks/shop.html")
		draw := evals("[Math.random(), Date.now()].join()")
		f := s.fork(`{"determinism": {"seed": 7, "clock": "now"}, %s}`, branches(draw, draw))
		if a, b, c := f.Branches[0].Results[0].Value, f.Branches[1].Results[0].Value, s.commit(f, farm.CommitRequest{}).Results[0].Value; a != b || a != c {
			t.Errorf("the branches drew %v and %v, and the commit %v", a, b, c)
		}
	})
}
