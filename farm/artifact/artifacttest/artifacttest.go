// Package artifacttest is the contract of artifact.Store, as tests that every back end passes.
package artifacttest

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"slowlane/farm/artifact"
)

// Clock is a time that a test moves. Each reading is a second after the last.
type Clock struct{ offset atomic.Int64 }

// Advance moves the clock on.
func (c *Clock) Advance(d time.Duration) time.Duration { return time.Duration(c.offset.Add(int64(d))) }

// Now reads the clock.
func (c *Clock) Now() time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(c.Advance(time.Second))
}

// Put stores content, or ends the test.
func Put(t *testing.T, s artifact.Store, meta artifact.Meta, content string) artifact.Meta {
	t.Helper()
	meta, err := s.Put(t.Context(), meta, strings.NewReader(content))
	if err != nil {
		t.Fatal(err)
	}
	return meta
}

// Read returns an artifact, or ends the test.
func Read(t *testing.T, s artifact.Store, id string) (artifact.Meta, string) {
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

// WantNames checks the names of all artifacts, newest first.
func WantNames(t *testing.T, s artifact.Store, want ...string) {
	t.Helper()
	list, err := s.List(t.Context(), func(artifact.Meta) bool { return true })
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

func wantGone(t *testing.T, s artifact.Store, id string) {
	t.Helper()
	if _, _, err := s.Open(t.Context(), id); !errors.Is(err, artifact.ErrNotFound) {
		t.Errorf("Open(%q) = %v, want ErrNotFound", id, err)
	}
}

// Run holds a back end to the contract of Store. Each call of open makes an empty store.
func Run(t *testing.T, open func(t *testing.T, limits artifact.Limits, now func() time.Time) artifact.Store) {
	run := func(name string, limits artifact.Limits, test func(*testing.T, artifact.Store, *Clock)) {
		t.Run(name, func(t *testing.T) {
			c := new(Clock)
			test(t, open(t, limits, c.Now), c)
		})
	}

	run("round trip", artifact.Limits{Retention: time.Hour}, func(t *testing.T, s artifact.Store, _ *Clock) {
		for _, content := range []string{"", "one\ntwo\r\n\x00\xff"} {
			stored := Put(t, s, artifact.Meta{Kind: "har", Name: "../résumé.har", Owner: "ann", SessionID: "s1"}, content)
			want := artifact.Meta{
				ID: stored.ID, Kind: "har", Name: "résumé.har", ContentType: "application/octet-stream", Owner: "ann", SessionID: "s1",
				Size: int64(len(content)), CreatedAt: stored.CreatedAt, ExpiresAt: stored.CreatedAt.Add(time.Hour),
			}
			meta, got := Read(t, s, stored.ID)
			if diff := cmp.Diff([]artifact.Meta{want, want}, []artifact.Meta{stored, meta}); diff != "" || got != content {
				t.Errorf("read %q, want %q; meta (-want +got):\n%s", got, content, diff)
			}
		}
	})

	run("every field of Meta is kept", artifact.Limits{}, func(t *testing.T, s artifact.Store, _ *Clock) {
		var meta artifact.Meta
		for field, v := range reflect.ValueOf(&meta).Elem().Fields() {
			if v.Kind() == reflect.String && field.Name != "ID" {
				v.SetString(field.Name + ` "é" <&> ` + strings.Repeat("&", 100))
			}
		}
		got, _ := Read(t, s, Put(t, s, meta, "").ID)
		meta.ID, meta.CreatedAt, meta.ExpiresAt = got.ID, got.CreatedAt, got.ExpiresAt
		if diff := cmp.Diff(meta, got); diff != "" {
			t.Errorf("meta (-want +got):\n%s", diff)
		}
	})

	run("seek", artifact.Limits{}, func(t *testing.T, s artifact.Store, _ *Clock) {
		_, r, err := s.Open(t.Context(), Put(t, s, artifact.Meta{}, "0123456789").ID)
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		if err := iotest.TestReader(r, []byte("0123456789")); err != nil {
			t.Error(err)
		}
	})

	run("the first put of an id wins", artifact.Limits{}, func(t *testing.T, s artifact.Store, _ *Clock) {
		id := artifact.NewID()
		first := Put(t, s, artifact.Meta{ID: id, Owner: "ann"}, "first")
		second := Put(t, s, artifact.Meta{ID: id, Owner: "bob"}, "second")
		if _, got := Read(t, s, id); got != "first" || second != first {
			t.Errorf("content %q with %+v, want the first put, %+v", got, second, first)
		}
	})

	run("puts of one id at once agree", artifact.Limits{}, func(t *testing.T, s artifact.Store, _ *Clock) {
		id, stored := artifact.NewID(), make([]artifact.Meta, 8)
		var wg sync.WaitGroup
		for i := range stored {
			wg.Go(func() {
				name := strings.Repeat("x", i+1)
				var err error
				if stored[i], err = s.Put(t.Context(), artifact.Meta{ID: id, Name: name}, strings.NewReader(name)); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		winner, content := Read(t, s, id)
		for _, meta := range stored {
			if meta != winner || content != winner.Name {
				t.Errorf("a put returned %+v, and the store holds %q with %+v", meta, content, winner)
			}
		}
	})

	run("an expired id can be used again", artifact.Limits{Retention: time.Hour}, func(t *testing.T, s artifact.Store, c *Clock) {
		id := Put(t, s, artifact.Meta{}, "old").ID
		c.Advance(2 * time.Hour)
		if _, got := Read(t, s, Put(t, s, artifact.Meta{ID: id}, "new").ID); got != "new" {
			t.Errorf("content = %q", got)
		}
	})

	run("ids that are not ids", artifact.Limits{}, func(t *testing.T, s artifact.Store, _ *Clock) {
		for _, id := range []string{"..", "../x", "art_", "art_" + strings.Repeat("/", 26)} {
			wantGone(t, s, id)
			if _, err := s.Put(t.Context(), artifact.Meta{ID: id}, strings.NewReader("x")); err == nil {
				t.Errorf("Put took the id %q", id)
			}
		}
	})

	run("delete", artifact.Limits{}, func(t *testing.T, s artifact.Store, _ *Clock) {
		id := Put(t, s, artifact.Meta{}, "x").ID
		for range 2 {
			if err := s.Delete(t.Context(), id); err != nil {
				t.Fatal(err)
			}
		}
		wantGone(t, s, id)
	})

	run("list filters", artifact.Limits{}, func(t *testing.T, s artifact.Store, _ *Clock) {
		want := []artifact.Meta{Put(t, s, artifact.Meta{Owner: "ann"}, "x")}
		Put(t, s, artifact.Meta{Owner: "bob"}, "x")
		got, err := s.List(t.Context(), func(m artifact.Meta) bool { return m.Owner == "ann" })
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("List: %v (-want +got):\n%s", err, diff)
		}
	})

	run("retention", artifact.Limits{Retention: time.Hour}, func(t *testing.T, s artifact.Store, c *Clock) {
		old := Put(t, s, artifact.Meta{Name: "old"}, "x")
		c.Advance(40 * time.Minute)
		Put(t, s, artifact.Meta{Name: "new"}, "x")
		c.Advance(40 * time.Minute)
		wantGone(t, s, old.ID)
		if err := s.Prune(t.Context()); err != nil {
			t.Fatal(err)
		}
		WantNames(t, s, "new")
	})

	run("the oldest make room", artifact.Limits{MaxTotalBytes: 35_000}, func(t *testing.T, s artifact.Store, _ *Clock) {
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			Put(t, s, artifact.Meta{Name: name}, strings.Repeat("x", 10_000))
		}
		WantNames(t, s, "e", "d", "c")
	})

	run("the owner who holds most makes room", artifact.Limits{MaxTotalBytes: 55_000}, func(t *testing.T, s artifact.Store, _ *Clock) {
		put := func(owner string, names ...string) {
			for _, name := range names {
				Put(t, s, artifact.Meta{Owner: owner, Name: name}, strings.Repeat("x", 10_000))
			}
		}
		put("ann", "a1")
		put("bob", "b1", "b2", "b3", "b4", "b5", "b6")
		WantNames(t, s, "b6", "b5", "b4", "b3", "a1")
		put("cy", "c1")
		WantNames(t, s, "c1", "b6", "b5", "b4", "a1")
		// A new file counts for its owner, and is never the one to go.
		Put(t, s, artifact.Meta{Owner: "cy", Name: "c2"}, strings.Repeat("x", 26_000))
		WantNames(t, s, "c2", "b6", "a1")
	})

	run("a failed put changes nothing", artifact.Limits{MaxTotalBytes: 20_000}, func(t *testing.T, s artifact.Store, _ *Clock) {
		Put(t, s, artifact.Meta{Name: "kept"}, strings.Repeat("x", 10_000))
		if _, err := s.Put(t.Context(), artifact.Meta{}, bytes.NewReader(make([]byte, 10_001))); !errors.Is(err, artifact.ErrTooLarge) {
			t.Errorf("oversized Put = %v, want ErrTooLarge", err)
		}
		cut := io.MultiReader(bytes.NewReader(make([]byte, 9_999)), iotest.ErrReader(io.ErrUnexpectedEOF))
		if _, err := s.Put(t.Context(), artifact.Meta{}, cut); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("interrupted Put = %v, want its reader's error", err)
		}
		WantNames(t, s, "kept")
	})

	run("unfinished content is not visible", artifact.Limits{}, func(t *testing.T, s artifact.Store, _ *Clock) {
		id := artifact.NewID()
		r, w := io.Pipe()
		var wg sync.WaitGroup
		wg.Go(func() {
			if _, err := s.Put(t.Context(), artifact.Meta{ID: id}, r); err != nil {
				t.Error(err)
			}
		})
		_, _ = io.WriteString(w, "half")
		wantGone(t, s, id)
		_, _ = io.WriteString(w, " and half")
		_ = w.Close()
		wg.Wait()
		if _, got := Read(t, s, id); got != "half and half" {
			t.Errorf("content = %q", got)
		}
	})
}
