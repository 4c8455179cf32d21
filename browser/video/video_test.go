package video_test

import (
	"bytes"
	"testing"

	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/browser/video"
)

func TestAVideoEndsAtItsLimit(t *testing.T) {
	const limit = 60_000
	ctx, tab := chrometest.Context(t), chrometest.Launch(t).Tabs()[0]
	var file bytes.Buffer
	filming, err := video.Start(ctx, tab.Session, &file, limit)
	chrometest.Must(t, err)
	chrometest.Must(t, chrome.Do(ctx, tab, page.Navigate, page.NavigateParams{
		URL: "data:text/html,<p id=noise></p><script>setInterval(() => noise.textContent = Array.from({length: 50}, Math.random).join(' '), 30)</script>",
	}))
	select {
	case <-filming.Done():
	case <-ctx.Done():
	}
	outcome, err := filming.Stop()
	if err != nil || !outcome.Cut || !outcome.Playable || file.Len() > limit || !bytes.Contains(file.Bytes(), []byte("moov")) {
		t.Errorf("got %+v and %v, with %d bytes", outcome, err, file.Len())
	}
}
