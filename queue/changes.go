package queue

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// keyChanges, with ":" and an id, is the channel on which that record's changes are told. One channel for
	// all would have Redis write each change to every process.
	keyChanges = "slowlane:changes"
	// subscribeWithin is how long Watch waits for Redis. After that, a signal may be lost.
	subscribeWithin = 250 * time.Millisecond
	// unsubscribeEvery lets one subscription serve the watches of a record that follow each other.
	unsubscribeEvery = 5 * time.Second
)

func channelOf(id string) string { return keyChanges + ":" + id }

// changes keeps one connection subscribed to the records that this process watches.
type changes struct {
	// Fixed after construction.
	redis   *redis.PubSub
	asked   chan struct{}
	closing chan struct{}
	running sync.WaitGroup

	// Guarded by mu.
	mu      sync.Mutex
	topics  map[string]*topic // by id
	pending []string          // the ids that are yet to be subscribed to
}

type topic struct {
	watchers map[chan struct{}]bool
	// subscribed is closed by confirm, once Redis has answered or has failed to.
	subscribed chan struct{}
	confirm    func()
}

func followChanges(subscription *redis.PubSub) *changes {
	c := &changes{redis: subscription, asked: make(chan struct{}, 1), closing: make(chan struct{}), topics: map[string]*topic{}}
	c.running.Go(c.listen)
	c.running.Go(c.subscribe)
	return c
}

func (c *changes) close() error {
	err := c.redis.Close()
	if err == nil { // It is the first call.
		close(c.closing)
	}
	c.running.Wait()
	return err
}

func poke(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (c *changes) listen() {
	for event := range c.redis.ChannelWithSubscriptions(redis.WithChannelHealthCheckInterval(waitFor)) {
		c.mu.Lock()
		switch event := event.(type) {
		case *redis.Subscription:
			if t := c.topics[strings.TrimPrefix(event.Channel, channelOf(""))]; t != nil && event.Kind == "subscribe" {
				t.confirm()
			}
		case *redis.Message:
			if t := c.topics[event.Payload]; t != nil {
				for changed := range t.watchers {
					poke(changed)
				}
			}
		}
		c.mu.Unlock()
	}
}

// subscribe sends all commands, so they arrive in order, and no caller waits for a Redis that is away.
// go-redis remembers what it could not send, and sends it when it connects again.
func (c *changes) subscribe() {
	tick := time.NewTicker(unsubscribeEvery)
	defer tick.Stop()
	for {
		select {
		case <-c.closing:
			return
		case <-tick.C:
			if channels := c.dropUnwatched(); len(channels) > 0 {
				_ = c.redis.Unsubscribe(context.Background(), channels...)
			}
		case <-c.asked:
			if channels, topics := c.takePending(); len(channels) > 0 && c.redis.Subscribe(context.Background(), channels...) != nil {
				for _, t := range topics {
					t.confirm()
				}
			}
		}
	}
}

func (c *changes) takePending() (channels []string, topics []*topic) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range c.pending {
		if t := c.topics[id]; t != nil {
			channels, topics = append(channels, channelOf(id)), append(topics, t)
		}
	}
	c.pending = nil
	return channels, topics
}

func (c *changes) dropUnwatched() (channels []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, t := range c.topics {
		if len(t.watchers) == 0 {
			channels = append(channels, channelOf(id))
			delete(c.topics, id)
		}
	}
	return channels
}

// Watch signals when the record with this id changes. Signals are lost while Redis is away.
func (s *Store) Watch(id string) (<-chan struct{}, func()) {
	c, changed := s.changes, make(chan struct{}, 1)
	c.mu.Lock()
	t := c.topics[id]
	if t == nil {
		t = &topic{watchers: map[chan struct{}]bool{}, subscribed: make(chan struct{})}
		t.confirm = sync.OnceFunc(func() { close(t.subscribed) })
		c.topics[id], c.pending = t, append(c.pending, id)
		poke(c.asked)
	}
	t.watchers[changed] = true
	c.mu.Unlock()
	select {
	case <-t.subscribed:
	case <-time.After(subscribeWithin):
	}
	return changed, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(t.watchers, changed)
	}
}

// Signal implements service.Store.
func (s *Store) Signal(ctx context.Context, id string) error {
	return s.failed(ctx, s.redis.Publish(ctx, channelOf(id), id).Err())
}
