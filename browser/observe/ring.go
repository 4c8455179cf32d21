package observe

// ring keeps the newest items within a count and a size, and counts the rest.
type ring[T any] struct {
	maxItems, maxBytes int
	evicted            func(T) // optional

	items   []T
	sizes   []int
	bytes   int
	dropped int
}

func (r *ring[T]) add(item T, size int) {
	r.items, r.sizes = append(r.items, item), append(r.sizes, 0)
	r.grow(r.dropped+len(r.items)-1, size)
}

// grow charges more bytes to the nth item ever added, if it is still kept.
func (r *ring[T]) grow(n, size int) {
	if n < r.dropped {
		return
	}
	r.sizes[n-r.dropped] += size
	r.bytes += size
	for len(r.items) > r.maxItems || r.bytes > r.maxBytes {
		if r.evicted != nil {
			r.evicted(r.items[0])
		}
		r.bytes -= r.sizes[0]
		clear(r.items[:1])
		r.items, r.sizes = r.items[1:], r.sizes[1:]
		r.dropped++
	}
}

// added is the number of items ever added.
func (r *ring[T]) added() int { return r.dropped + len(r.items) }
