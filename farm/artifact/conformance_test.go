package artifact

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
)

// clock is a time that a test moves. Each reading is a second after the last.
type clock struct{ offset atomic.Int64 }

func (c *clock) advance(d time.Duration) time.Duration { return time.Duration(c.offset.Add(int64(d))) }
func (c *clock) now() time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(c.advance(time.Second))
}

func put(t *testing.T, s Store, meta Meta, content string) Meta {
	t.Helper()
	meta, err := s.Put(t.Context(), meta, strings.NewReader(content))
	if err != nil {
		t.Fatal(err)
	}
	return meta
}

func read(t *testing.T, s Store, id string) (Meta, string) {
	t.Helper()
	meta, r, err := s.Open(t.Context(), id)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	content, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return meta, string(content)
}

func wantNames(t *testing.T, s Store, want ...string) {
	t.Helper()
	list, err := s.List(t.Context(), func(Meta) bool { return true })
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, m := range list {
		got = append(got, m.Name)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("listed names (-want +got):\n%s", diff)
	}
}

func wantGone(t *testing.T, s Store, id string) {
	t.Helper()
	if _, _, err := s.Open(t.Context(), id); !errors.Is(err, ErrNotFound) {
		t.Errorf("Open(%q) = %v, want ErrNotFound", id, err)
	}
}

// testStore holds a back end to the contract of Store. Each call of open makes an empty store.
func testStore(t *testing.T, open func(t *testing.T, limits Limits, now func() time.Time) Store) {
	run := func(name string, limits Limits, test func(*testing.T, Store, *clock)) {
		t.Run(name, func(t *testing.T) {
			c := new(clock)
			test(t, open(t, limits, c.now), c)
		})
	}

	run("round trip", Limits{Retention: time.Hour}, func(t *testing.T, s Store, _ *clock) {
		for _, content := range []string{"", "one\ntwo\r\n\x00\xff"} {
			stored := put(t, s, Meta{Kind: "har", Name: "../résumé.har", Owner: "ann", SessionID: "s1"}, content)
			want := Meta{
				ID: stored.ID, Kind: "har", Name: "résumé.har", ContentType: "application/octet-stream", Owner: "ann", SessionID: "s1",
				Size: int64(len(content)), CreatedAt: stored.CreatedAt, ExpiresAt: stored.CreatedAt.Add(time.Hour),
			}
			meta, got := read(t, s, stored.ID)
			if diff := cmp.Diff([]Meta{want, want}, []Meta{stored, meta}); diff != "" || got != content {
				t.Errorf("read %q, want %q; meta (-want +got):\n%s", got, content, diff)
			}
		}
	})

	run("seek", Limits{}, func(t *testing.T, s Store, _ *clock) {
		_, r, err := s.Open(t.Context(), put(t, s, Meta{}, "0123456789").ID)
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		if err := iotest.TestReader(r, []byte("0123456789")); err != nil {
			t.Error(err)
		}
	})

	run("the first put of an id wins", Limits{}, func(t *testing.T, s Store, _ *clock) {
		id := NewID()
		first := put(t, s, Meta{ID: id, Owner: "ann"}, "first")
		second := put(t, s, Meta{ID: id, Owner: "bob"}, "second")
		if _, got := read(t, s, id); got != "first" || second != first {
			t.Errorf("content %q with %+v, want the first put, %+v", got, second, first)
		}
	})

	run("ids that are not ids", Limits{}, func(t *testing.T, s Store, _ *clock) {
		for _, id := range []string{"..", "../x", "art_", "art_" + strings.Repeat("/", 26)} {
			wantGone(t, s, id)
			if _, err := s.Put(t.Context(), Meta{ID: id}, strings.NewReader("x")); err == nil {
				t.Errorf("Put took the id %q", id)
			}
		}
	})

	run("delete", Limits{}, func(t *testing.T, s Store, _ *clock) {
		id := put(t, s, Meta{}, "x").ID
		for range 2 {
			if err := s.Delete(t.Context(), id); err != nil {
				t.Fatal(err)
			}
		}
		wantGone(t, s, id)
	})

	run("list filters", Limits{}, func(t *testing.T, s Store, _ *clock) {
		want := []Meta{put(t, s, Meta{Owner: "ann"}, "x")}
		put(t, s, Meta{Owner: "bob"}, "x")
		got, err := s.List(t.Context(), func(m Meta) bool { return m.Owner == "ann" })
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("List: %v (-want +got):\n%s", err, diff)
		}
	})

	run("retention", Limits{Retention: time.Hour}, func(t *testing.T, s Store, c *clock) {
		old := put(t, s, Meta{Name: "old"}, "x")
		c.advance(40 * time.Minute)
		put(t, s, Meta{Name: "new"}, "x")
		c.advance(40 * time.Minute)
		wantGone(t, s, old.ID)
		if err := s.Prune(t.Context()); err != nil {
			t.Fatal(err)
		}
		wantNames(t, s, "new")
	})

	run("the oldest make room", Limits{MaxTotalBytes: 35_000}, func(t *testing.T, s Store, _ *clock) {
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			put(t, s, Meta{Name: name}, strings.Repeat("x", 10_000))
		}
		wantNames(t, s, "e", "d", "c")
	})

	run("a failed put changes nothing", Limits{MaxTotalBytes: 20_000}, func(t *testing.T, s Store, _ *clock) {
		put(t, s, Meta{Name: "kept"}, strings.Repeat("x", 10_000))
		if _, err := s.Put(t.Context(), Meta{}, bytes.NewReader(make([]byte, 10_001))); !errors.Is(err, ErrTooLarge) {
			t.Errorf("oversized Put = %v, want ErrTooLarge", err)
		}
		cut := io.MultiReader(bytes.NewReader(make([]byte, 9_999)), iotest.ErrReader(io.ErrUnexpectedEOF))
		if _, err := s.Put(t.Context(), Meta{}, cut); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("interrupted Put = %v, want its reader's error", err)
		}
		wantNames(t, s, "kept")
	})

	run("unfinished content is not visible", Limits{}, func(t *testing.T, s Store, _ *clock) {
		id := NewID()
		r, w := io.Pipe()
		var wg sync.WaitGroup
		wg.Go(func() {
			if _, err := s.Put(t.Context(), Meta{ID: id}, r); err != nil {
				t.Error(err)
			}
		})
		_, _ = io.WriteString(w, "half")
		wantGone(t, s, id)
		_, _ = io.WriteString(w, " and half")
		_ = w.Close()
		wg.Wait()
		if _, got := read(t, s, id); got != "half and half" {
			t.Errorf("content = %q", got)
		}
	})
}
