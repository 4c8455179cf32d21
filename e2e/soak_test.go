package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/service"
	ft "slowlane/internal/farmtest"
)

var (
	full = flag.Bool("full", false, "run the chaos, soak and burst tests at full size, and print their tables")
	seed = flag.Uint64("seed", 1, "seeds the chaos and soak tests")

	errLeasedTwice = errors.New("this browser has served another session")
)

func report(t *testing.T, table string) {
	if *full {
		fmt.Printf("\n%s\n", table)
	} else {
		t.Log("\n" + table)
	}
}

func counts[K string | int](of map[K]int) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(of)) {
		parts = append(parts, fmt.Sprintf("%v: %d", key, of[key]))
	}
	return strings.Join(parts, ", ")
}

func evaluate(ctx context.Context, api *client.Client, id, script string) (value string, err error) {
	reply, err := api.Steps(ctx, id, farm.StepsRequest{Steps: []farm.Step{{Action: "eval", Value: farm.StepValue(script)}}, Snapshot: "none"})
	if err != nil {
		return "", err
	}
	data, _ := json.Marshal(reply.Results[0].Value)
	return strings.Trim(string(data), `"`), nil
}

// mark writes the session's id into its page, unless another's is there.
func mark(ctx context.Context, api *client.Client, id string) error {
	holder, err := evaluate(ctx, api, id, fmt.Sprintf("(globalThis.holder ??= %q)", id))
	if err == nil && holder != id {
		return fmt.Errorf("%w: %s", errLeasedTwice, holder)
	}
	return err
}

// scrape reads the samples at a /metrics URL.
func scrape(t *testing.T, url string) map[string]float64 {
	resp, err := http.Get(url)
	ft.Must(t, err)
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	samples := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if i := strings.LastIndex(line, " "); line[0] != '#' && i > 0 {
			samples[line[:i]], _ = strconv.ParseFloat(strings.TrimSpace(line[i:]), 64)
		}
	}
	return samples
}

// gauge is something that a leak would raise, and by how much it may differ without one.
type gauge struct {
	name         string
	value, slack float64
}

func TestSoak(t *testing.T) {
	leases := 30
	if *full {
		leases = 1000
	}
	t.Setenv("GOGC", "10") // The live heap is known only as of the last collection.
	flags := []string{"--metrics-listen", "127.0.0.1:0", "--session-retention", "2s"}
	f := ft.API(t, flags...)
	worker := f.Worker(append(flags, "--slots", "4")...)
	measure := func() (gauges []gauge) {
		for i, p := range []*ft.Process{f.Process, worker} {
			role, m := []string{"API", "Worker"}[i], scrape(t, p.Await(`Metrics +(\S+)`))
			// Connection pools keep what they needed at their busiest.
			gauges = append(gauges, gauge{role + " goroutines", m["go_goroutines"], 6}, gauge{role + " descriptors", m["process_open_fds"], 12},
				gauge{role + " live heap, MB", m["go_gc_heap_live_bytes"] / (1 << 20), 3})
		}
		files := 0
		for _, dir := range []string{f.Temp, f.DataDir} {
			_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
				files++
				if strings.Contains(filepath.Base(path), "agt_") { // A warm browser's profile is its own.
					return filepath.SkipDir
				}
				return nil
			})
		}
		// asynq counts each day's tasks under a key of its own, so midnight may add one.
		return append(gauges, gauge{"Browser processes", float64(len(localBrowsers(f))), 1}, gauge{"Files", float64(files), 0},
			gauge{"Redis keys", redisCount(t, f, "return redis.call('DBSIZE')"), 1},
			gauge{"Redis list entries", redisCount(t, f, countEntries), 1})
	}
	quiet := func() error {
		h, err := f.Health(t.Context())
		all, listErr := f.Sessions(t.Context(), farm.ListRequest{State: "all"})
		if err = errors.Join(err, listErr); err != nil || len(all.Sessions) > 0 || h.Workers[0].Warm != 1 {
			return fmt.Errorf("the farm is not quiet: %+v, %w", h, err)
		}
		f.HTTP().CloseIdleConnections()
		return nil
	}

	churn(t, f, 6)
	ft.Eventually(t, quiet)
	before, start := measure(), time.Now()
	churn(t, f, leases)
	took := time.Since(start)
	ft.Eventually(t, quiet)
	var table string
	ft.Eventually(t, func() (err error) {
		table = fmt.Sprintf("| %d leases in %.0f s | Before | After |\n|---|---|---|\n", leases, took.Seconds())
		for i, after := range measure() {
			table += fmt.Sprintf("| %s | %.3g | %.3g |\n", after.name, before[i].value, after.value)
			if after.value > before[i].value+after.slack {
				err = errors.Join(err, fmt.Errorf("%s went from %.3g to %.3g", after.name, before[i].value, after.value))
			}
		}
		return err
	})
	if before[0].value == 0 || before[len(before)-4].value == 0 {
		t.Errorf("the test sees no goroutines or no browser: %v", before)
	}
	report(t, table)
}

const countEntries = `local n, size = 0, {zset = 'ZCARD', set = 'SCARD', list = 'LLEN'}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local command = size[redis.call('TYPE', key).ok]
  if command then n = n + redis.call(command, key) end
end
return n + redis.call('HLEN', 'slowlane:held') + redis.call('HLEN', 'slowlane:claims')`

func redisCount(t *testing.T, f *ft.Farm, script string) float64 {
	out := ft.Run(t, nil, "redis-cli", "-s", strings.TrimPrefix(f.Redis.URL, "unix://"), "EVAL", script, "0").Stdout
	n, err := strconv.ParseFloat(strings.TrimSpace(out), 64)
	ft.Must(t, err)
	return n
}

// churn asks for n leases, three at a time, and leaves most of them rudely.
func churn(t *testing.T, f *ft.Farm, n int) {
	socketURL := "ws" + strings.TrimPrefix(f.URL(), "http") + "/chromium?token=" + ft.Token
	abort := func(ctx context.Context, url, command string) {
		if conn, _, err := websocket.Dial(ctx, url, nil); err == nil {
			_ = conn.Write(ctx, websocket.MessageText, []byte(command))
			_ = conn.CloseNow()
		}
	}
	visit := func(random *rand.Rand) error {
		ctx, way := t.Context(), random.IntN(5)
		brief, cancel := context.WithTimeout(ctx, time.Duration(5+random.IntN(200))*time.Millisecond)
		defer cancel()
		switch way {
		case 0: // The socket drops with a command in flight.
			abort(ctx, socketURL, `{"id": 1, "method": "Target.createTarget", "params": {"url": "about:blank"}}`)
			return nil
		case 1: // The caller hangs up while the browser starts. If the reply was on its way, idleness ends the session.
			_, _ = f.Open(brief, farm.OpenRequest{IdleS: new(1.0)})
			return nil
		}
		s, err := f.Open(ctx, farm.OpenRequest{IdleS: new(60.0), WaitS: new(ft.Patience.Seconds())})
		if err != nil {
			return err
		}
		switch way {
		case 2:
			abort(ctx, s.CDPURL, `{"id": 1, "method": "Target.setAuto`)
		case 3:
			_, _ = evaluate(brief, f.Client, s.ID, "new Promise(() => {})")
		default:
			err = mark(ctx, f.Client, s.ID)
		}
		_, releaseErr := f.Release(ctx, s.ID)
		return errors.Join(err, releaseErr)
	}
	var next atomic.Int64
	var users sync.WaitGroup
	for range 3 {
		users.Go(func() {
			for i := next.Add(1); i <= int64(n); i = next.Add(1) {
				if err := visit(rand.New(rand.NewPCG(*seed, uint64(i)))); err != nil {
					t.Errorf("lease %d: %v", i, err)
				}
			}
		})
	}
	users.Wait()
}

func TestBurst(t *testing.T) {
	requests, limit, quick := 300, 100, 20*time.Second
	if *full {
		requests, limit, quick = 2000, service.DefaultQueueLimit, 2*time.Second
	}
	f := ft.Up(t, "--slots", "2", "--queue-limit", strconv.Itoa(limit))
	var mu sync.Mutex
	statuses := map[int]int{}
	var burst sync.WaitGroup
	for range requests {
		burst.Go(func() {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, f.URL()+"/v1/sessions", strings.NewReader(`{"wait_s": 5}`))
			resp, err := f.HTTP().Do(req)
			if err != nil {
				t.Error(err)
				return
			}
			defer resp.Body.Close()
			if resp.StatusCode == http.StatusTooManyRequests && resp.Header.Get("Retry-After") == "" {
				t.Error("a 429 has no Retry-After")
			}
			mu.Lock()
			defer mu.Unlock()
			statuses[resp.StatusCode]++
		})
	}
	var over atomic.Bool
	go func() { burst.Wait(); over.Store(true) }()
	took := map[string][]time.Duration{}
	for ; !over.Load(); time.Sleep(50 * time.Millisecond) {
		for _, path := range []string{"/v1/sessions", "/v1/health"} {
			start := time.Now()
			if resp, body := f.Request(http.MethodGet, path, ""); resp.StatusCode != http.StatusOK {
				t.Errorf("%s gave %s", path, body)
			}
			took[path] = append(took[path], time.Since(start))
		}
	}
	h, err := f.Health(t.Context())
	accepted := statuses[http.StatusCreated] + statuses[http.StatusAccepted]
	if refused := statuses[http.StatusTooManyRequests]; err != nil || accepted+refused != requests || refused == 0 || h.Queue.Queued+h.Queue.Running != accepted || h.Queue.Running > 2 {
		t.Errorf("the answers were %v, and the queue is %+v, %v", statuses, h.Queue, err)
	}
	table := fmt.Sprintf("%d requests at once: %s.\n\n| Meanwhile | Median | Slowest |\n|---|---|---|\n", requests, counts(statuses))
	for _, path := range slices.Sorted(maps.Keys(took)) {
		times := slices.Sorted(slices.Values(took[path]))
		table += fmt.Sprintf("| `%s` | %d ms | %d ms |\n", path, times[len(times)/2].Milliseconds(), slices.Max(times).Milliseconds())
		if slices.Max(times) > quick {
			t.Errorf("%s took %s", path, slices.Max(times))
		}
	}
	report(t, table)
}
