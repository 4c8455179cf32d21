package farm

import "testing"

func TestHeadersGoToThePagesOriginAndTheListedHosts(t *testing.T) {
	hosts := []string{"API.shop.example", "*.cdn.example", "localhost:8080", "bücher.example"}
	if err := CheckHeaderHosts(hosts); err != nil || CheckHeaderHosts([]string{"https://shop.example"}) == nil || CheckHeaderHosts([]string{"*"}) == nil {
		t.Errorf("hosts are judged wrongly: %v", err)
	}
	for _, c := range []struct {
		page, request string
		covered       bool
	}{
		{"https://Shop.example/", "https://shop.example:443/a", true},
		{"http://shop.example/", "https://shop.example/", true},
		{"https://shop.example/", "http://shop.example/", false},
		{"https://shop.example/", "https://blog.shop.example/", false},
		{"https://shop.example/", "https://shop.example:8443/", false},
		{"https://shop.example/", "https://api.shop.example/", true},
		{"https://shop.example/", "http://api.shop.example/", false},
		{"https://shop.example/", "https://a.b.cdn.example/", true},
		{"https://shop.example/", "https://evilcdn.example/", false},
		{"https://shop.example/", "https://xn--bcher-kva.example/", true},
		{"http://localhost:3000/", "http://localhost:8080/", true},
		{"http://localhost:3000/", "http://localhost:8081/", false},
	} {
		if got := (HeaderScope{c.page, hosts}).Covers(c.request); got != c.covered {
			t.Errorf("%s from %s: %v", c.request, c.page, got)
		}
	}
}
