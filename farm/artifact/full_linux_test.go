package artifact_test

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/artifact"
)

func TestAFullDiskIsNamed(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	_, err = artifact.WriteTo(mustOpenDir(t, t.TempDir(), artifact.Limits{}, time.Now), full, artifact.Meta{}, strings.NewReader("x"))
	e := farm.AsError(artifact.FileError(err))
	if e.Status != http.StatusInsufficientStorage || e.Code != "artifact_store_full" || !strings.Contains(e.Message, "disk is full") || strings.Contains(e.Message, "/dev") {
		t.Errorf("got %+v, want a 507 that names the full disk and no path", e)
	}
}
