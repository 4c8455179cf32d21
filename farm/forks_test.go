package farm

import "testing"

func TestGoalURLs(t *testing.T) {
	const page = "https://shop.example:8443/orders/12?paid=1#top"
	for pattern, want := range map[string]bool{
		page: true, "/orders/12": true, "/orders/*": true, "/orders/12?paid=1": true, "*paid=1*": true, "*#top": true, "https://shop.example*/orders/12": true,
		"/orders/1": false, "/orders": false, "/12": false, "/orders/12?paid=0": false, "http://shop.example*": false, "/*shop*": false,
	} {
		if g := (Goal{URL: pattern}); g.validate() != nil || g.MatchesURL(page) != want {
			t.Errorf("%s must be valid and give %v", pattern, want)
		}
	}
	for pattern, want := range map[string]bool{"post /orders/*": true, "/orders/*": true, "PUT /orders/*": false, "POST /cart": false} {
		if g := (Goal{Write: pattern}); g.validate() != nil || g.MatchesWrite(GatedRequest{Method: "POST", URL: page}) != want {
			t.Errorf("%s must be valid and give %v", pattern, want)
		}
	}
}
