package chrome

import (
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

// transcript is a Sender that writes down the parameters as they would cross the pipe.
type transcript struct{ strings.Builder }

func (s *transcript) Send(_ string, params any) *Pending {
	data, _ := jsonv2.Marshal(params, chromedp.DefaultMarshalOptions)
	s.Write(data)
	return nil
}

func TestZerosThatMatterAreSent(t *testing.T) {
	var sent transcript
	SendMouse(&sent, input.DispatchMouseEventParams{Type: input.DispatchMouseEventTypeMouseWheel, DeltaY: 5})
	SendResponse(&sent, fetch.FulfillRequestParams{})
	SendDialogAnswer(&sent, page.HandleJavaScriptDialogParams{})
	for _, want := range []string{`"deltaX":0`, `"deltaY":5`, `"body":""`, `"responseHeaders":[]`, `"promptText":""`} {
		if !strings.Contains(sent.String(), want) {
			t.Errorf("%s is not in %s", want, sent.String())
		}
	}
}
