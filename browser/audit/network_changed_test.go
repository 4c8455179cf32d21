package audit

import (
	"errors"
	"testing"

	"slowlane/browser/observe"
	"slowlane/farm"
)

func TestALoadThatTheMachinesNetworkBrokeIsNotThePagesFailure(t *testing.T) {
	const broken = "net::ERR_NETWORK_CHANGED"
	document := observe.Request{URL: "http://a/", Navigation: true, Status: 200, MimeType: "text/html"}
	for name, err := range map[string]error{
		"a script":     new(run).documentFailure([]observe.Request{document, {URL: "http://a/app.js", Failure: broken}}),
		"the document": LoadFailure{URL: document.URL, NetError: broken}.Err(farm.Expect{}),
	} {
		if !errors.Is(err, ErrNetworkChanged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := new(run).documentFailure([]observe.Request{document, {URL: "http://a/app.js", Failure: "net::ERR_CONNECTION_RESET"}}); err != nil {
		t.Errorf("a script that the site broke off gave %v", err)
	}
}
