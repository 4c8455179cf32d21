package farm

import (
	"bytes"
	"encoding/json"
	"image/jpeg"
	"os"
	"testing"
)

// The sample is the artifact of a real audit, in a viewport of 80x60.
func TestAFilmstripOfFormat1StillOpens(t *testing.T) {
	file, err := os.ReadFile("testdata/filmstrip_v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var strip Filmstrip
	if err := json.Unmarshal(file, &strip); err != nil || strip.Format != 1 || len(strip.Frames) != 1 || strip.Frames[0].TimeMS != 1312 {
		t.Fatalf("got %+v, %v", strip, err)
	}
	if frame, err := jpeg.Decode(bytes.NewReader(strip.Frames[0].JPEG)); err != nil || frame.Bounds().Dx() != 80 {
		t.Errorf("the frame is no JPEG of 80 px: %v", err)
	}
}
