package watch_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"slowlane/emulation/egress"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/monitor"
	"slowlane/farm/service"
	"slowlane/farm/sweep"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm"
)

const home, cart = "https://shop.example/", "https://shop.example/cart"

// lab is a real farm whose browsers are simulated, with a webhook.
type lab struct {
	*simfarm.Node
	t      *testing.T
	redis  *ft.Redis
	config service.Config
	hook   *httptest.Server

	mu     sync.Mutex
	page   simfarm.Pages
	answer http.HandlerFunc
	posts  []post
}

type post struct {
	header http.Header
	body   []byte
	monitor.Alert
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	l := &lab{t: t, redis: ft.StartRedis(t), answer: func(http.ResponseWriter, *http.Request) {}}
	l.hook = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := post{header: r.Header}
		got.body, _ = io.ReadAll(r.Body)
		_ = json.Unmarshal(got.body, &got.Alert)
		l.mu.Lock()
		answer := l.answer
		l.posts = append(l.posts, got)
		l.mu.Unlock()
		answer(w, r)
	}))
	t.Cleanup(l.hook.Close)
	allowed, err := egress.ParseRules(l.hook.Listener.Addr().String())
	ft.Must(t, err)
	l.config = service.Config{SecretKey: "a key", PublicURL: "https://farm.example", Logger: slog.New(slog.DiscardHandler), Egress: access.Egress{Policy: egress.Policy{Allow: allowed}}}
	l.Node = l.open()
	l.lcp(2000, 2000)
	ft.Must(t, l.Work(t.Context(), "host", 2, func(ctx context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		l.mu.Lock()
		page := l.page
		l.mu.Unlock()
		return page(ctx, v)
	}))
	return l
}

func (l *lab) open() *simfarm.Node {
	n, err := simfarm.Open(l.t.Context(), l.redis.URL, l.config)
	ft.Must(l.t, err)
	l.t.Cleanup(n.Close)
	return n
}

// replica adds an API that looks after monitors.
func (l *lab) replica() (stop func()) {
	stop, err := l.open().Monitors.Serve()
	ft.Must(l.t, err)
	stop = sync.OnceFunc(stop)
	l.t.Cleanup(stop)
	return stop
}

func (l *lab) locked(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *lab) serve(page simfarm.Pages) { l.locked(func() { l.page = page }) }

func (l *lab) lcp(ofHome, ofCart float64) {
	l.serve(func(_ context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		return simfarm.Load(v, map[bool]float64{false: ofHome, true: ofCart}[v.URL == cart]), nil
	})
}

func (l *lab) request(schedule string, urls ...string) monitor.Request {
	return monitor.Request{
		Plan:     &sweep.Plan{Name: "Shop <!channel>", URLs: urls, Runs: new(1), Networks: []string{"No Throttle"}, CPURates: []float64{1}},
		Settings: monitor.Settings{Schedule: &schedule, WebhookURL: new(l.hook.URL + "/services/hook-secret")},
	}
}

func (l *lab) create(ctx context.Context, req monitor.Request) monitor.Monitor {
	l.t.Helper()
	m, err := l.Monitors.Create(ctx, req, "")
	ft.Must(l.t, err)
	return m
}

// until waits for a monitor to be as wanted.
func (l *lab) until(id string, is func(monitor.Monitor) bool) (m monitor.Monitor) {
	l.t.Helper()
	ft.Eventually(l.t, func() (err error) {
		if m, err = l.Monitors.Get(l.t.Context(), id); err == nil && !is(m) {
			text, _ := json.Marshal(m)
			return fmt.Errorf("the monitor is %s", text)
		}
		return err
	})
	return m
}

func isIdle(m monitor.Monitor) bool { return len(m.Running) == 0 && m.Webhook.Waiting == 0 }

// run measures by hand, and waits until all that follows is done.
func (l *lab) run(id, label string) monitor.Monitor {
	l.t.Helper()
	_, err := l.Monitors.Run(l.t.Context(), id, monitor.RunRequest{Label: label}, "")
	ft.Must(l.t, err)
	return l.until(id, isIdle)
}

func (l *lab) history(id string) monitor.History {
	l.t.Helper()
	h, err := l.Monitors.History(l.t.Context(), id, monitor.HistoryQuery{})
	ft.Must(l.t, err)
	return h
}

func (l *lab) alerts() (all []post) {
	l.locked(func() { all = slices.Clone(l.posts) })
	return all
}

// told lists the kinds of change in each alert so far.
func (l *lab) told() string {
	var all [][]string
	for _, p := range l.alerts() {
		kinds := []string{}
		for _, c := range p.Changes {
			kinds = append(kinds, c.Kind)
		}
		all = append(all, kinds)
	}
	return fmt.Sprint(all)
}

func (l *lab) client() *redis.Client {
	options, err := redis.ParseURL(l.redis.URL)
	ft.Must(l.t, err)
	c := redis.NewClient(options)
	l.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (l *lab) stored(id string) string {
	return fmt.Sprint(l.client().HGetAll(l.t.Context(), "slowlane:monitor:"+id).Val())
}

// edit sets a field of an idle monitor's record as time would have, and makes a look overdue.
func (l *lab) edit(id, field string, value any) {
	c, ctx, key := l.client(), l.t.Context(), "slowlane:monitor:"+id
	var record map[string]any
	ft.Must(l.t, json.Unmarshal([]byte(c.HGet(ctx, key, "data").Val()), &record))
	record[field] = value
	data, _ := json.Marshal(record)
	ft.Must(l.t, c.HSet(ctx, key, "data", data).Err())
	ft.Must(l.t, c.ZAdd(ctx, "slowlane:monitors:due", redis.Z{Member: id}).Err())
}
