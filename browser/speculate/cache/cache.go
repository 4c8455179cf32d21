// Package cache is the HTTP cache that a lease's branches share. Browser contexts share
// none of their own.
//
// A response is fresh by max-age or Expires. Without either it is fresh for a tenth of the time since
// Last-Modified, up to a day, but not for fetch and XHR. A stale or no-cache one is confirmed by ETag or
// Last-Modified. Variants go by Vary and always by Authorization; also by cookies if the response is private,
// or is a page or data that is not public. Never stored are no-store, Set-Cookie, Vary on * or on a
// Sec-Fetch- header, ranges, streams and downloads.
package cache

import (
	lru "container/list"
	"net/url"
	"slices"
	"sync"
	"time"

	"slowlane/internal/weburl"
)

// Limits of a Cache.
const (
	// DefaultSize is the room for bodies, headers and URLs together.
	DefaultSize = 64 << 20
	MaxBody     = 8 << 20
	maxVariants = 8
	maxLessons  = 4096
	overhead    = 512 // charged for each entry, which bounds their number
)

// Entry is a stored response.
type Entry struct {
	Response
	// Used, if set, is to be called whenever the entry is served.
	Used func()

	key       key
	selecting []string
	variant   string
	size      int
	place     *lru.Element
}

type key struct{ identity, url string }

// class is the requests that are guessed to be alike in whether they can be stored.
type class struct {
	identity, where string
	kind            Kind
}

// Flight is a request under way, whose response others may wait for.
type Flight struct {
	// Headed is closed when the response has begun and will be stored, and Landed when
	// it has been, or will not be.
	Headed, Landed <-chan struct{}
	// Head and Land close them. Each may be called again.
	Head, Land func()
}

// Cache may be used concurrently. It drops what was used longest ago.
type Cache struct {
	size int

	mu      sync.Mutex
	used    int
	emptied time.Time
	order   lru.List // of *Entry, the last used first
	entries map[key][]*Entry
	flights map[key]*Flight
	futile  map[class]bool
	written map[string]time.Time // by identity, when it last sent a write
}

// New makes a cache of size bytes.
func New(size int) *Cache {
	return &Cache{size: size, entries: map[key][]*Entry{}, flights: map[key]*Flight{}, futile: map[class]bool{}, written: map[string]time.Time{}}
}

// Get returns the entry for r, or nil. One that is not fresh may be used only once the server has confirmed it.
func (c *Cache) Get(r Request, now time.Time) (e *Entry, fresh bool) {
	if !r.Plain() {
		return nil, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range slices.Backward(c.entries[key{r.Identity, r.URL}]) {
		if variant(r, e.selecting) == e.variant {
			c.order.MoveToFront(e.place)
			return e, e.Age(now) < e.lifetime(r.Kind) && (r.Kind == Asset || !e.Asked.Before(c.written[r.Identity]))
		}
	}
	return nil, false
}

// Put stores a response if it may and can, and reports whether it did. used may be nil.
func (c *Cache) Put(r Request, s Response, used func()) bool {
	e := &Entry{Response: s, Used: used, key: key{r.Identity, r.URL}, selecting: selecting(r, s)}
	e.variant = variant(r, e.selecting)
	e.size = overhead + len(r.URL) + len(e.variant) + len(s.Body)
	for name, values := range s.Header {
		for _, value := range values {
			e.size += len(name) + len(value)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeIf(e.key, func(old *Entry) bool { return variant(r, old.selecting) == old.variant })
	if !Storable(r, s) || len(s.Body) > MaxBody || e.size > c.size || s.Asked.Before(c.emptied) {
		return false
	}
	if others := c.entries[e.key]; len(others) == maxVariants {
		c.remove(others[0])
	}
	for c.used+e.size > c.size {
		c.remove(c.order.Back().Value.(*Entry))
	}
	e.place, c.entries[e.key] = c.order.PushFront(e), append(c.entries[e.key], e)
	c.used += e.size
	return true
}

// Forget drops what was fetched from a URL before a time.
func (c *Cache) Forget(identity, url string, before time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeIf(key{identity, url}, func(e *Entry) bool { return e.Asked.Before(before) })
}

// Empty drops every response, and takes none that was asked for before now.
func (c *Cache) Empty() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.emptied = time.Now()
	for c.order.Len() > 0 {
		c.remove(c.order.Back().Value.(*Entry))
	}
}

// Wrote makes stale the pages and data that an identity fetched before it sent a write. They may
// have been fetched ahead, where a browser on its own would first ask for them after the write.
func (c *Cache) Wrote(identity string, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at.After(c.written[identity]) {
		c.written[identity] = at
	}
}

// Bytes is the room in use.
func (c *Cache) Bytes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

func (c *Cache) removeIf(k key, gone func(*Entry) bool) {
	for _, e := range slices.Clone(c.entries[k]) {
		if gone(e) {
			c.remove(e)
		}
	}
}

func (c *Cache) remove(e *Entry) {
	c.order.Remove(e.place)
	c.used -= e.size
	if c.entries[e.key] = slices.DeleteFunc(c.entries[e.key], func(o *Entry) bool { return o == e }); len(c.entries[e.key]) == 0 {
		delete(c.entries, e.key)
	}
}

// classOf takes each asset on its own, and the pages or the data of an origin together.
func classOf(r Request) class {
	if u, err := url.Parse(r.URL); err == nil && r.Kind != Asset {
		return class{r.Identity, weburl.OriginOf(u), r.Kind}
	}
	return class{r.Identity, r.URL[:min(len(r.URL), 1024)], r.Kind}
}

// Learn notes from a response's head whether requests like r gain by waiting for one another.
func (c *Cache) Learn(r Request, s Response) {
	if s.Status != 200 {
		return // A redirect or an error says little of its neighbours.
	}
	c.learn(r, !Storable(r, s) || s.lifetime(r.Kind) <= 0)
}

// Spurn is Learn for a response that could not be kept, although its head allowed it.
func (c *Cache) Spurn(r Request) { c.learn(r, true) }

func (c *Cache) learn(r Request, futile bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.futile) >= maxLessons {
		clear(c.futile)
	}
	delete(c.futile, classOf(r))
	if futile {
		c.futile[classOf(r)] = true
	}
}

// Join returns the flight to wait for, or else one that the caller leads and must Land.
// Nobody waits for a response that is unlikely to be stored, as that costs a round trip.
func (c *Cache) Join(r Request) (f *Flight, leads bool) {
	k := key{r.Identity, r.URL}
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.flights[k]; f != nil && !c.futile[classOf(r)] {
		return f, false
	}
	headed, landed := make(chan struct{}), make(chan struct{})
	f = &Flight{Headed: headed, Landed: landed, Head: sync.OnceFunc(func() { close(headed) })}
	f.Land = sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.flights[k] == f {
			delete(c.flights, k)
		}
		close(landed)
	})
	c.flights[k] = f
	return f, true
}
