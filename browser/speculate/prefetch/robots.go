package prefetch

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"slowlane/internal/weburl"
)

const (
	maxRobotsBytes  = 512 << 10
	maxRobotsSites  = 64
	robotsLifetime  = time.Hour
	maxRedirectHops = 5
)

// Robots remembers the robots.txt of origins. The zero value works.
type Robots struct {
	mu    sync.Mutex
	sites map[string]*robotsFile
}

type robotsFile struct {
	asked time.Time
	done  chan struct{}
	rules *rules // set before done is closed; nil if they could not be read
}

// of returns an origin's rules, or nil if they are not to be had, which forbids everything.
func (r *Robots) of(ctx context.Context, origin string, get func(string) (*http.Response, error)) *rules {
	r.mu.Lock()
	file := r.sites[origin]
	first := file == nil || time.Since(file.asked) > robotsLifetime
	if first {
		if r.sites == nil || len(r.sites) >= maxRobotsSites {
			r.sites = map[string]*robotsFile{}
		}
		file = &robotsFile{asked: time.Now(), done: make(chan struct{})}
		r.sites[origin] = file
	}
	r.mu.Unlock()
	if first {
		if file.rules = readRobots(origin, get); file.rules == nil {
			r.mu.Lock()
			delete(r.sites, origin)
			r.mu.Unlock()
		}
		close(file.done)
	}
	select {
	case <-file.done:
		return file.rules
	case <-ctx.Done():
		return nil
	}
}

func readRobots(origin string, get func(string) (*http.Response, error)) *rules {
	at := origin + "/robots.txt"
	for range maxRedirectHops {
		resp, err := get(at)
		if err != nil {
			return nil
		}
		body, err := io.ReadAll(io.LimitReader(resp.Body, maxRobotsBytes))
		_ = resp.Body.Close()
		if next, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 && weburl.OriginOf(next) == origin && !isAction(next) {
			at = next.String()
			continue
		}
		switch status := resp.StatusCode; {
		case err == nil && status/100 == 2:
			return parseRules(string(body))
		case status/100 == 4 && status != http.StatusTooManyRequests:
			return &rules{}
		}
		return nil
	}
	return nil
}
