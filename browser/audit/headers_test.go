package audit

import "testing"

func TestOwnSite(t *testing.T) {
	for request, want := range map[string]bool{
		"https://shop.co.uk/a":               true,
		"https://cdn.SHOP.co.uk:8443/a":      true,
		"http://shop.co.uk/a":                false, // in the clear
		"https://other.co.uk/shop.co.uk":     false,
		"https://shop.co.uk.other.example/a": false,
		"https://shop.co.uk@other.example/a": false,
	} {
		if got := ownSite("https://www.shop.co.uk/", request); got != want {
			t.Errorf("%s: got %v", request, got)
		}
	}
	if ownSite("https://alice.github.io/", "https://bob.github.io/") {
		t.Error("two tenants of one public suffix are one site")
	}
}
