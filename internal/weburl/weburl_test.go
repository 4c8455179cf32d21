package weburl

import "testing"

func TestOriginsAreSpelledAsInChrome(t *testing.T) {
	for address, want := range map[string]string{
		"HTTPS://Shop.Example:443/a?b#c":  "https://shop.example",
		"http://ann:pw@shop.example:0080": "http://shop.example",
		"http://shop.example:443/100%":    "http://shop.example:443",
		"https://shop.example./":          "https://shop.example.",
		"https://bücher.example":          "https://xn--bcher-kva.example",
		"http://[0:0:0:0:0:0:0:1]:8080/":  "http://[::1]:8080",
		"about:blank":                     "",
		"ws://shop.example/":              "",
		"http:///path":                    "",
	} {
		if got := Origin(address); got != want {
			t.Errorf("%s has the origin %q, want %q", address, got, want)
		}
	}
}
