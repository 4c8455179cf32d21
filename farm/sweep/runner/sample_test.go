package runner

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"slowlane/farm/seal"
)

func TestTheSealedURLsOfFormat2StillOpen(t *testing.T) {
	var sample struct {
		Record Record
		Content
	}
	data, err := os.ReadFile("testdata/sweep_v2.json")
	if err := errors.Join(err, json.Unmarshal(data, &sample)); err != nil {
		t.Fatal(err)
	}
	g, err := gridOf(sample.Content)
	if err == nil {
		err = g.openSecret(sample.Secret, sample.Record.ID, seal.Keys{"the key of the sample"})
	}
	if err != nil {
		t.Fatal(err)
	}
	const shown = "http://shop.example/?token=redacted"
	if g.URLs[0] != shown || g.WholeURLs[shown] != "http://shop.example/?token=madeUp8" || g.Headers["X-Key"] != "madeUp9" {
		t.Errorf("got %+v", g)
	}
}
