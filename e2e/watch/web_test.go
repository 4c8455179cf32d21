package watch

import (
	"testing"

	"slowlane/browser/chrome"
	ft "slowlane/internal/farmtest"
)

// TestWeb goes on with the tours of e2e.TestWeb. With WEB_SCREENSHOTS=DIR it also saves a picture of every view.
func TestWeb(t *testing.T) {
	browser, err := chrome.Find("")
	ft.Must(t, err)
	f := ft.Up(t, "--cpus", "4")
	for _, part := range []string{"truth", "prove", "watch"} {
		t.Run(part, func(t *testing.T) { f.Tour(t, browser, part) })
	}
}
