package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// forkCommitsAtOnce covers commit: true.
func forkCommitsAtOnce(t *testing.T, l *forkLab) {
	var served atomic.Int64
	page := func(path, body string) {
		l.site.Mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprintf(w, `<!doctype html><link rel="icon" href="data:,"><title>%d</title>%s`, served.Add(1), body)
		})
	}
	page("/hall", `<a id="left" href="/room/left">Left</a> <a id="right" href="/room/right">Right</a>
		<button id="sign" onclick="fetch('/write/sign-' + document.title, {method: 'POST'})">Sign</button>`)
	page("/room/left", `<img src="/picture/left">Empty<script>let n = 0; setInterval(() => new Image().src = "/picture/left?" + n++, 20)</script>`)
	page("/room/right", `<img src="/picture/right"><p id="gold">Gold</p>`)
	l.site.Mux.HandleFunc("/picture/", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "image/svg+xml")
		fmt.Fprint(w, `<svg xmlns="http://www.w3.org/2000/svg" width="77" height="77"/>`)
	})
	session := l.open(t, "/hall")
	at := func(t *testing.T, path string) forking {
		s := session.in(t)
		s.steps(fmt.Sprintf(`{"action": "navigate", "value": %q}`, l.site.URL+path))
		l.site.Reset()
		return s
	}
	try := func(s forking, format string, args ...any) (farm.Fork, error) {
		return s.f.Fork(s.t.Context(), s.ID, decoded[farm.ForkRequest](s.t, format, args...))
	}

	t.Run("sends the winner's write once, and no other", func(t *testing.T) {
		s := at(t, "/forks/shop.html")
		request := `{"commit": true, "request_key": "once", "goal": {"write": "POST /write/buy-coffee"}, "query": "Buy", ` + branches(clicks("#tea", "#buy"), clicks("#coffee", "#buy")) + "}"
		for range 2 {
			f := s.fork("%s", request)
			if c := f.Commit; f.State != farm.ForkCommitted || c.BranchID != f.Branches[1].ID || !*c.GoalReached || c.TabID == f.TabID || !strings.Contains(c.Snapshot, "Buy") {
				t.Fatalf("%s", f)
			}
			s.wantWrites("buy-coffee")
		}
	})
	t.Run("fetches no loser's pictures, and shows the winner's", func(t *testing.T) {
		s := at(t, "/hall")
		s.fork(`{"commit": true, "prefetch": {"off": true}, "goal": {"selector": "#gold"}, %s}`, branches(clicks("#left"), clicks("#right")))
		if width := s.eval("String(document.images[0].naturalWidth)"); width != "77" || l.site.Reads("/picture/left") > 0 || l.site.Reads("/room/right") != 1 {
			t.Errorf("the picture is %v wide; the loser's was read %d times, and the winner's page %d", width, l.site.Reads("/picture/left"), l.site.Reads("/room/right"))
		}
	})
	t.Run("leaves the fork open, and the tabs as they were, without a winner", func(t *testing.T) {
		s := at(t, "/hall")
		before := s.observe("tabs")
		f, err := try(s, `{"commit": true, "goal": {"text": "Silver"}, %s}`, branches(clicks("#sign"), clicks("#right")))
		wantForkError(t, err, farm.CodeNoWinner, "has won")
		if after := s.observe("tabs"); f.State != farm.ForkOpen || f.Commit != nil || after.String() != before.String() {
			t.Errorf("%s\nthe tabs are\n%s", f, &after)
		}
		s.discard(f)
		s.wantWrites()
	})
	t.Run("gives the branches their pictures again without a winner", func(t *testing.T) {
		s := at(t, "/hall")
		f, err := try(s, `{"commit": true, "prefetch": {"off": true}, "goal": {"text": "Silver"}, %s}`, branches(clicks("#left")))
		wantForkError(t, err, farm.CodeNoWinner, "has won")
		ft.Eventually(t, func() error {
			if l.site.Reads("/picture/left") == 0 {
				return errors.New("the branch still gets blanks")
			}
			return nil
		})
		s.discard(f)
	})
	t.Run("lets the favourite go first", func(t *testing.T) {
		s := at(t, "/hall")
		const request = `{"commit": true, "goal": {"selector": "#gold"}, "branches": [{"steps": [%s]}, {"steps": [%s], "prior": 0.9}]}`
		if f := s.fork(request, clicks("#left"), clicks("#right")); outcomes(f) != "stopped 0, done 1" {
			t.Errorf("a right favourite gave %s", outcomes(f))
		}
		for try := range 3 { // Each teaches the farm that the other one wins.
			if f := at(t, "/hall").fork(request, clicks("#right"), clicks("#left")); outcomes(f) != "done 1, done 1" {
				t.Errorf("in try %d, a wrong favourite gave %s", try+1, outcomes(f))
			}
		}
	})
	t.Run("writes with the last token that the site gave out", func(t *testing.T) {
		s := at(t, "/hall")
		s.fork(`{"commit": true, "prefetch": {"off": true}, "budget": {"parallel": 1}, "goal": {"write": "/write/*"}, %s}`, branches(clicks("#left"), clicks("#sign")))
		s.wantWrites(fmt.Sprint("sign-", served.Load()))
	})
	t.Run("refuses to send the writes of one page twice", func(t *testing.T) {
		s := at(t, "/stock")
		first, second := s.fork("{%s}", branches(clicks("#pay"))), s.fork("{%s}", branches(clicks("#pay")))
		s.commit(first, farm.CommitRequest{})
		_, err := s.f.Commit(t.Context(), s.ID, second.ID, farm.CommitRequest{})
		wantForkError(t, err, farm.CodeAlreadyWritten, first.ID)
		third, err := try(s, `{"commit": true, "tab_id": %d, %s}`, first.TabID, branches(clicks("#pay")))
		wantForkError(t, err, farm.CodeAlreadyWritten, first.ID)
		s.discard(third)
		s.wantWrites("pay")
		s.commit(second, farm.CommitRequest{Again: true})
		s.wantWrites("pay", "pay")
	})
	t.Run("takes a socket for a write", func(t *testing.T) {
		var orders atomic.Int64
		l.site.Mux.HandleFunc("/orders", func(w http.ResponseWriter, r *http.Request) {
			if socket, err := websocket.Accept(w, r, nil); err == nil {
				defer func() { _ = socket.CloseNow() }()
				if _, _, err := socket.Read(r.Context()); err == nil {
					orders.Add(1)
				}
			}
		})
		page("/counter", `<button id="order" onclick="new WebSocket('/orders').onopen = (e) => e.target.send('tea')">Order</button>`)
		s := at(t, "/counter")
		first, second := s.fork("{%s}", branches(clicks("#order"))), s.fork("{%s}", branches(clicks("#order")))
		s.commit(first, farm.CommitRequest{})
		ft.Eventually(t, func() error {
			if n := orders.Load(); n != 1 {
				return fmt.Errorf("the site has had %d orders", n)
			}
			return nil
		})
		_, err := s.f.Commit(t.Context(), s.ID, second.ID, farm.CommitRequest{})
		wantForkError(t, err, farm.CodeAlreadyWritten, first.ID)
		s.discard(second)
	})
	t.Run("reads again for somebody who is logged in", func(t *testing.T) {
		s := at(t, "/hall")
		s.eval("document.cookie = 'user=ann'")
		_, err := try(s, `{"commit": true, "prefetch": {"off": true}, "goal": {"selector": "#gold"}, %s}`, branches(clicks("#right")))
		ft.Must(t, err)
		if reads := l.site.Reads("/room/right"); reads != 2 {
			t.Errorf("the page was read %d times", reads)
		}
	})
}
