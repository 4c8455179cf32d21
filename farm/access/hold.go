package access

import "context"

type meterKey struct{}

// WithMeter has each Hold under ctx report to meter the bytes that it takes, and as a negative
// number those that it gives back. meter refuses what its caller may not have.
func WithMeter(ctx context.Context, meter func(bytes int) error) context.Context {
	return context.WithValue(ctx, meterKey{}, meter)
}

// Hold counts memory that a call keeps beyond its request's body: what a small request
// makes the server fetch, and a request whose work outlasts its connection.
type Hold struct {
	meter func(int) error // nil if the caller has no limit
	bytes int
}

// NewHold counts against the caller under ctx, until Release.
func NewHold(ctx context.Context) *Hold {
	meter, _ := ctx.Value(meterKey{}).(func(int) error)
	return &Hold{meter: meter}
}

// Add fails with too_many_calls if the caller holds too much.
func (h *Hold) Add(bytes int) error {
	if h.meter == nil {
		return nil
	}
	err := h.meter(bytes)
	if err == nil {
		h.bytes += bytes
	}
	return err
}

// Write counts p, for use with io.TeeReader or an encoder.
func (h *Hold) Write(p []byte) (int, error) {
	if err := h.Add(len(p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Release gives all back.
func (h *Hold) Release() { _ = h.Add(-h.bytes) }
