package artifact

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func mustOpenDir(t *testing.T, path string, limits Limits, now func() time.Time) *Dir {
	t.Helper()
	d, err := openDir(path, limits, now)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func writeFile(t *testing.T, path, content string, age time.Duration) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(path, time.Time{}, time.Now().Add(-age)); err != nil {
		t.Fatal(err)
	}
}

func TestDirConforms(t *testing.T) {
	testStore(t, func(t *testing.T, limits Limits, now func() time.Time) Store {
		return mustOpenDir(t, t.TempDir(), limits, now)
	})
}

func TestDirAfterRestart(t *testing.T) {
	path, c := t.TempDir(), new(clock)
	limits := Limits{MaxTotalBytes: 25_000, Retention: time.Hour}
	for _, name := range []string{"a", "b", "c"} {
		put(t, mustOpenDir(t, path, limits, c.now), Meta{Name: name}, strings.Repeat("x", 10_000))
	}
	wantNames(t, mustOpenDir(t, path, limits, c.now), "c", "b")

	writeFile(t, filepath.Join(path, partialPrefix+"1"), "left by a crash", 2*partialMaxAge)
	writeFile(t, filepath.Join(path, "notes.txt"), "the operator's", 1000*time.Hour)
	c.advance(time.Hour)
	mustOpenDir(t, path, limits, c.now)
	if left, _ := os.ReadDir(path); len(left) != 1 || left[0].Name() != "notes.txt" {
		t.Errorf("left %v, want notes.txt alone", left)
	}
}

func TestDirErrorsNameTheCauseAndNoPath(t *testing.T) {
	path := t.TempDir()
	d := mustOpenDir(t, path, Limits{}, time.Now)
	for content, want := range map[string]string{"{\"version\":2}\nx": "format 2", "junk": "damaged"} {
		id := NewID()
		writeFile(t, filepath.Join(path, id), content, 0)
		if _, _, err := d.Open(t.Context(), id); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open of %q = %v, want %q", content, err, want)
		}
	}
	if err := os.RemoveAll(path); err != nil {
		t.Fatal(err)
	}
	if _, err := d.Put(t.Context(), Meta{}, strings.NewReader("x")); err == nil || strings.Contains(err.Error(), path) {
		t.Errorf("Put without a directory = %v, want an error with no path", err)
	}
}

func TestBadLimits(t *testing.T) {
	for _, limits := range []Limits{{Retention: -1}, {MaxTotalBytes: -1}, {MaxTotalBytes: 10, MaxFileBytes: 11}} {
		if _, err := OpenDir(t.TempDir(), limits); err == nil {
			t.Errorf("OpenDir took %+v", limits)
		}
	}
}

func FuzzCleanName(f *testing.F) {
	for _, name := range []string{"", "..", `C:\a\b.txt`, "a\r\nb", "x\u202egpj.exe", "\xff", strings.Repeat("é", 300) + "a.pdf"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		got := CleanName(name)
		if !filepath.IsLocal(got) || strings.ContainsAny(got, "/\\\r\n\x00\u202e") || !utf8.ValidString(got) ||
			len(got) > maxNameBytes || CleanName(got) != got {
			t.Errorf("CleanName(%q) = %q", name, got)
		}
	})
}
