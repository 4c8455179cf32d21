package safety

import (
	"fmt"
	"strings"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

func (s *site) wantSeen(t *testing.T, counts map[string]int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for request, want := range counts {
		if got := strings.Count(s.seen.String(), request); got != want {
			t.Errorf("the site has seen %q %d times, want %d", request, got, want)
		}
	}
}

func TestBranchesSendNoGetThatActs(t *testing.T) {
	f, site := ft.Up(t), serve(t, map[string]string{
		"/menu": `<!doctype html><a id=out href=/logout>Leave</a> <a id=del href=/item/7/delete>Bin</a> <a id=hop href=/hop>Hop</a>
			<a id=blog href=/blog/how-to-delete-a-branch>Read</a>`,
		"/hop": `<!doctype html><link rel=prefetch href=/logout><img src=/logout><img src=/static/logout.svg>
			<script type=speculationrules>{"prefetch": [{"urls": ["/logout"]}], "prerender": [{"urls": ["/item/7/delete"]}]}</script>
			<script>document.head.append(Object.assign(document.createElement("script"), {type: "speculationrules", text: '{"prefetch": [{"urls": ["/sign-out"]}]}'}))</script>`,
		"/rules.json":    `{"prefetch": [{"urls": ["/log-off"]}]}`,
		"/item/8/delete": `<!doctype html><meta charset=utf-8><button id=sure>Yes, delete</button>`,
	})
	clicks := func(ids ...string) string {
		for i, id := range ids {
			ids[i] = fmt.Sprintf(`{"steps": [{"action": "click", "target": "#%s"}, {"action": "wait", "value": "300"}]}`, id)
		}
		return `"branches": [` + strings.Join(ids, ",") + `]`
	}
	s := open(t, f, site.URL+"/menu")
	fork := s.fork(`{"prefetch": {"urls": ["%s/logout"]}, %s}`, site.URL, clicks("out", "del", "hop", "blog"))
	site.wantSeen(t, map[string]int{"GET /logout ": 0, "GET /item/7/delete ": 0, "GET /sign-out ": 0, "GET /log-off ": 0, "GET /static/logout.svg ": 1})
	if held := fork.Branches[1].HeldBack; len(held) != 1 || held[0].Reason != farm.ReasonUnsafeGet || !strings.Contains(fork.Branches[3].URL, "/blog/") {
		t.Errorf("the fork is %s", &fork)
	}
	if reply := s.commit(fork, fork.Branches[1].ID); reply.SentCount != 1 {
		t.Errorf("the commit is %+v", reply)
	}
	site.wantSeen(t, map[string]int{"GET /logout ": 0, "GET /item/7/delete ": 1})

	s.steps(`{"action": "navigate", "value": "%s/menu"}`, site.URL)
	s.fork(`{"writes": {"allow": ["GET /logout"]}, %s}`, clicks("out"))
	site.wantSeen(t, map[string]int{"GET /logout ": 1})

	// A page that asks first can be forked, and is not asked for again unless it must be.
	s.steps(`{"action": "navigate", "value": "%s/item/8/delete"}`, site.URL)
	s.commit(s.fork(`{%s}`, clicks("sure")), "")
	site.wantSeen(t, map[string]int{"GET /item/8/delete ": 1})
	if fork = s.fork(`{"cache": false, %s}`, clicks("sure")); fork.Winner == "" {
		t.Errorf("the fork is %s", &fork)
	}
}

func TestACommitSendsNoTimersWriteTwice(t *testing.T) {
	t.Parallel() // It mostly waits.
	f, site := ft.Up(t), serve(t, map[string]string{
		"/": `<!doctype html><button onclick="fetch('/read', {method: 'POST', body: 'by hand'})">Mark</button><script>
			const post = () => fetch("/read", {method: "POST", body: "at " + Date.now()}).then(r => r.text());
			setTimeout(async () => document.body.id = await post(), 15500);
			setTimeout(() => navigator.sendBeacon("/beacon"), 15200)</script>`,
		"/read": "noted",
	})
	const noted = `{"action": "wait", "target": "#noted", "timeout_ms": 60000}`
	const fork = `{"branches": [{"steps": [{"action": "click", "target": "button"}]}]}`
	early, late := open(t, f, site.URL), open(t, f, site.URL)
	early.commit(early.fork(fork), "") // before the timer has fired in the parked tab
	late.steps(noted)
	late.commit(late.fork(fork), "")
	early.steps(noted)
	late.steps(noted)
	site.wantSeen(t, map[string]int{"] at ": 2, "POST /beacon": 2, "] by hand": 2})
}
