package artifact_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"slowlane/farm/artifact"
	"slowlane/farm/artifact/artifacttest"
)

func mustOpenDir(t *testing.T, path string, limits artifact.Limits, now func() time.Time) *artifact.Dir {
	t.Helper()
	d, err := artifact.OpenDirAt(path, limits, now)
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
	artifacttest.Run(t, func(t *testing.T, limits artifact.Limits, now func() time.Time) artifact.Store {
		return mustOpenDir(t, t.TempDir(), limits, now)
	})
}

func TestDirAfterRestart(t *testing.T) {
	path, c := t.TempDir(), new(artifacttest.Clock)
	limits := artifact.Limits{MaxTotalBytes: 25_000, Retention: time.Hour}
	for _, name := range []string{"a", "b", "c"} {
		artifacttest.Put(t, mustOpenDir(t, path, limits, c.Now), artifact.Meta{Name: name}, strings.Repeat("x", 10_000))
	}
	artifacttest.WantNames(t, mustOpenDir(t, path, limits, c.Now), "c", "b")

	writeFile(t, filepath.Join(path, artifact.PartialPrefix+"1"), "left by a crash", 2*artifact.PartialMaxAge)
	writeFile(t, filepath.Join(path, "notes.txt"), "the operator's", 1000*time.Hour)
	c.Advance(time.Hour)
	mustOpenDir(t, path, limits, c.Now)
	if left, _ := os.ReadDir(path); len(left) != 1 || left[0].Name() != "notes.txt" {
		t.Errorf("left %v, want notes.txt alone", left)
	}
}

func TestDirErrorsNameTheCauseAndNoPath(t *testing.T) {
	path := t.TempDir()
	d := mustOpenDir(t, path, artifact.Limits{}, time.Now)
	for content, want := range map[string]string{"{\"version\":2}\nx": "format 2", "junk": "damaged"} {
		id := artifact.NewID()
		writeFile(t, filepath.Join(path, id), content, 0)
		if _, _, err := d.Open(t.Context(), id); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open of %q = %v, want %q", content, err, want)
		}
	}
	if err := os.RemoveAll(path); err != nil {
		t.Fatal(err)
	}
	if _, err := d.Put(t.Context(), artifact.Meta{}, strings.NewReader("x")); err == nil || strings.Contains(err.Error(), path) {
		t.Errorf("Put without a directory = %v, want an error with no path", err)
	}
}

func TestBadLimits(t *testing.T) {
	for _, limits := range []artifact.Limits{{Retention: -1}, {MaxTotalBytes: -1}, {MaxTotalBytes: 10, MaxFileBytes: 11}} {
		if _, err := artifact.OpenDir(t.TempDir(), limits); err == nil {
			t.Errorf("OpenDir took %+v", limits)
		}
	}
}

func FuzzCleanName(f *testing.F) {
	for _, name := range []string{"", "..", `C:\a\b.txt`, "a\r\nb", "x\u202egpj.exe", "\xff", strings.Repeat("é", 300) + "a.pdf"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		got := artifact.CleanName(name)
		if !filepath.IsLocal(got) || strings.ContainsAny(got, "/\\\r\n\x00\u202e") || !utf8.ValidString(got) ||
			len(got) > artifact.MaxNameBytes || artifact.CleanName(got) != got {
			t.Errorf("CleanName(%q) = %q", name, got)
		}
	})
}
