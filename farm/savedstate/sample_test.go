package savedstate

import (
	"os"
	"strings"
	"testing"
)

// The sample is what a real farm exported of a page that had used every kind of storage.
func TestAnExportOfVersion1StillOpensWhole(t *testing.T) {
	file, err := os.ReadFile("testdata/export_v1.json")
	if err != nil {
		t.Fatal(err)
	}
	got, err := normalize(file)
	_, want, _ := strings.Cut(string(file), `"version":1,`)
	if err != nil || want == "" || !strings.HasSuffix(got, want) {
		t.Errorf("it reads as %s, %v\nwant %s", got, err, file)
	}
}
