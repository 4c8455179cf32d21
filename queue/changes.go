package queue

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// subscribeWithin is how long Watch waits for Redis. After that, a signal may be lost.
	subscribeWithin = 250 * time.Millisecond
	// answerWithin is how long a subscription may go unanswered before its connection is given up.
	answerWithin = 3 * time.Second
	// unsubscribeEvery lets one subscription serve the watches of a record that follow each other.
	unsubscribeEvery = 5 * time.Second
)

// channelOf is where a record's changes are told. One channel for all would have Redis write each change to every process.
func channelOf(id string) string { return "slowlane:changes:" + id }

// changes keeps one connection subscribed to the records that this process watches.
type changes struct {
	// Fixed after construction.
	client  *redis.Client
	asked   chan struct{}
	closing chan struct{}
	running sync.WaitGroup

	// Guarded by mu.
	mu         sync.Mutex
	connection *redis.PubSub     // nil once it is closed
	topics     map[string]*topic // by id
	pending    []string          // the ids that are yet to be subscribed to
}

type topic struct {
	watchers map[chan struct{}]bool
	// unanswered is when Redis was asked for it, and zero once Redis has answered.
	unanswered time.Time
	// settled is closed by settle, when there is no more use in waiting for that.
	settled chan struct{}
	settle  func()
}

func followChanges(client *redis.Client, connection *redis.PubSub) *changes {
	c := &changes{client: client, connection: connection, asked: make(chan struct{}, 1), closing: make(chan struct{}), topics: map[string]*topic{}}
	c.running.Go(func() { c.listen(connection) })
	c.running.Go(func() { c.subscribe(connection) })
	return c
}

func (c *changes) close() (err error) {
	c.mu.Lock()
	connection := c.connection
	c.connection = nil
	c.mu.Unlock()
	if connection != nil {
		close(c.closing)
		err = connection.Close()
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

func (c *changes) listen(connection *redis.PubSub) {
	for event := range connection.ChannelWithSubscriptions(redis.WithChannelHealthCheckInterval(waitFor)) {
		c.mu.Lock()
		switch event := event.(type) {
		case *redis.Subscription:
			if t := c.topics[strings.TrimPrefix(event.Channel, channelOf(""))]; t != nil && event.Kind == "subscribe" {
				t.unanswered = time.Time{}
				t.settle()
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
func (c *changes) subscribe(connection *redis.PubSub) {
	tick := time.NewTicker(unsubscribeEvery)
	defer tick.Stop()
	for {
		select {
		case <-c.closing:
			return
		case <-tick.C:
			if fresh := c.reconnectIfDeaf(); fresh != nil {
				_ = connection.Close()
				connection = fresh
			} else if channels := c.dropUnwatched(); len(channels) > 0 {
				_ = connection.Unsubscribe(context.Background(), channels...)
			}
		case <-c.asked:
			if channels, topics := c.takePending(); len(channels) > 0 && connection.Subscribe(context.Background(), channels...) != nil {
				for _, t := range topics {
					t.settle()
				}
			}
		}
	}
}

// reconnectIfDeaf returns a new connection if a subscription has gone unanswered. go-redis's own check only
// writes, so it stays with a primary that froze and was replaced.
func (c *changes) reconnectIfDeaf() *redis.PubSub {
	c.mu.Lock()
	defer c.mu.Unlock()
	deaf := false
	for _, t := range c.topics {
		deaf = deaf || !t.unanswered.IsZero() && time.Since(t.unanswered) > answerWithin
	}
	if !deaf || c.connection == nil {
		return nil
	}
	fresh := c.client.Subscribe(context.Background()) // With no channel it does not dial yet.
	c.connection, c.pending = fresh, nil
	for id, t := range c.topics {
		t.unanswered = time.Now()
		if len(t.watchers) == 0 {
			delete(c.topics, id)
		} else {
			c.pending = append(c.pending, id)
		}
	}
	c.running.Go(func() { c.listen(fresh) })
	poke(c.asked)
	return fresh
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
		if len(t.watchers) == 0 && t.unanswered.IsZero() {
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
		t = &topic{watchers: map[chan struct{}]bool{}, unanswered: time.Now(), settled: make(chan struct{})}
		t.settle = sync.OnceFunc(func() { close(t.settled) })
		c.topics[id], c.pending = t, append(c.pending, id)
		poke(c.asked)
	}
	t.watchers[changed] = true
	c.mu.Unlock()
	select {
	case <-t.settled:
	case <-time.After(subscribeWithin):
		t.settle()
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
