package browser

import (
	"context"
	"errors"
	"fmt"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
)

type driving struct{}

func (a *Agent) startDriving() error { return nil }

// loadFirst opens url in the first tab. A page that fails or is slow leaves a
// good session, so it is a warning and not an error.
func (a *Agent) loadFirst(ctx context.Context, url string) (warning string, err error) {
	tab, err := a.browser.Tab(0)
	if err != nil {
		return "", err
	}
	loaded, stopLoaded := tab.Subscribe(page.LoadEventFired.Method)
	defer stopLoaded()
	dialog, stopDialog := tab.Subscribe(page.JavascriptDialogOpening.Method)
	defer stopDialog()
	tab.Send(page.CommandEnable, nil)

	loadCtx, cancel := context.WithTimeout(ctx, firstLoadWithin)
	defer cancel()
	result, err := cdp.Call(loadCtx, tab, page.Navigate, page.NavigateParams{URL: url})
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return "", err
	}
	if result.ErrorText != "" {
		return "url did not load: " + a.browser.Explain(url, result.ErrorText), nil
	}
	select {
	case <-loaded:
		return "", nil
	case <-dialog:
		return "url opened a dialog as it loaded", nil
	case <-loadCtx.Done():
		return fmt.Sprintf("url was still loading after %s", firstLoadWithin), ctx.Err()
	}
}
