package redact

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

func TestSecretsGoAndTheRestStays(t *testing.T) {
	for in, want := range map[string]string{
		"http://ann:s3cret@shop.example/a@b":                                              "http://shop.example/a@b",
		"https://ghp_abc@git.example/":                                                    "https://git.example/",
		`"http://ann:s3/c#t@shop.example/" is not a URL`:                                  `"http://shop.example/" is not a URL`,
		`"ann:s3cret@shop.example/a" is not a URL`:                                        `"shop.example/a" is not a URL`,
		"/cb?page=2&access_token=abc#id_token=def&x=1":                                    "/cb?page=2&access_token=redacted#id_token=redacted&x=1",
		"/cb?code=4f9a8c71&country_code=DE&key=color":                                     "/cb?code=redacted&country_code=DE&key=color",
		"/go?next=%2Fcb%3Ftoken%3Dabc&to=/cb?apiKey=abc":                                  "/go?next=%2Fcb%3Ftoken%3Dredacted&to=/cb?apiKey=redacted",
		"at f (http://h/a.js?sig=abcdef1:12:5)":                                           "at f (http://h/a.js?sig=redacted:12:5)",
		"/a;jsessionid=ABC123?X-Amz-Signature=9":                                          "/a;jsessionid=redacted?X-Amz-Signature=redacted",
		"user%5Bpassword%5D=a%26b&user%5Bname%5D=ann":                                     "user%5Bpassword%5D=redacted&user%5Bname%5D=ann",
		`got {token: "abc", n: "5"} and {\"pin\":\"12\"}`:                                 `got {token: "[redacted]", n: "5"} and {\"pin\":\"[redacted]\"}`,
		"sent Bearer abc123.def456, a Basic example":                                      "sent Bearer [redacted], a Basic example",
		`<a><w:Password t="1">x y</w:Password><apiKey><![CDATA[k]]></apiKey><n>5</n></a>`: `<a><w:Password t="1">[redacted]</w:Password><apiKey><![CDATA[[redacted]]]></apiKey><n>5</n></a>`,
		"<p><code>utf8_decode2(K7QM2X)</code><code>a1b2c3d4</code></p>":                   "",
		"jwt eyJhbGciOiJub25lIn0.e30.c2ln here":                                           "jwt redacted here",
		"name=\"otp\"\r\n\r\n123\r\nname=\"q\"\r\n\r\ntea\r\n":                            "name=\"otp\"\r\n\r\n[redacted]\r\nname=\"q\"\r\n\r\ntea\r\n",
		`{"a": 1.50, "pin": 1234, "credentials": {"u": ["x"]}}`:                           `{"a": 1.50, "pin": "[redacted]", "credentials": {"u": ["[redacted]"]}}`,
		`[{"author": "ann", "auth": true, "href": "/a?token=b"}, 2]`:                      `[{"author": "ann", "auth": true, "href": "/a?token=redacted"}, 2]`,

		"http://localhost:3000/@vite/client?v=ann@x.example":                                                                    "",
		"http://h:80/a?shipping=1&spin=2&keyword=teapots&q=5%":                                                                  "",
		`Basic Membership, Basic Economics and Bearer Instruments.`:                                                             "",
		"/shop?code=SUMMER25&key=price_asc&sort_key=a1b2c3d4&zip_code=SW1A1AA":                                                  "",
		`{"code": "UNAUTHENTICATED", "key": "PROJ-1234", "secretary": "Ann", "total_tokens": 512, "log": "{key: 'ArrowDown'}"}`: "",
		"Basic YW5uOnRlYQ== and ?code=SECRET_CODE&key=K7QM2X":                                                                   "Basic [redacted] and ?code=redacted&key=redacted",
		`"mailto:ann@shop.example" and logo@2x.png`:                                                                             "",
	} {
		if want == "" {
			want = in
		}
		if got := new(Redactor).Body(in); got != want {
			t.Errorf("%s\n got %s\nwant %s", in, got, want)
		}
	}
}

func TestAPlainWordIsASecretOnlyAsAWholeValue(t *testing.T) {
	var r Redactor
	r.Learn("admin")
	if got := r.Text(`/admin?p=admin {"p": "admin"}`); got != `/admin?p=redacted {"p": "[redacted]"}` {
		t.Error(got)
	}
}

func TestALearntValueGoesInEverySpelling(t *testing.T) {
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune(`abcXYZ019 &=?#/"\<%+!*é`)
	for range 2000 {
		secret := "Qq7"
		for range 4 + random.IntN(12) {
			secret += string(alphabet[random.IntN(len(alphabet))])
		}
		var r Redactor
		r.Learn(secret)
		quoted, _ := json.Marshal(map[string]string{"p": "is " + secret})
		for _, text := range []string{"typed " + secret + " there", "/a?p=" + url.QueryEscape(secret), "/a/" + url.PathEscape(secret), string(quoted)} {
			if got := r.Body(text); strings.Contains(got, "Qq7") {
				t.Fatalf("%q in %s gave %s", secret, text, got)
			}
		}
	}
}

func TestATokenThatIsSeenByItsNameGoesEverywhere(t *testing.T) {
	var r Redactor
	r.Learn("Qq7 password")
	r.NoticeHeader("Authorization", "Bearer Qq7inAHeader1")
	r.NoticeHeader("Set-Cookie", "sid=Qq7inACookie1; Path=/")
	r.NoticeHeader("Cookie", "cart=4711abcd4711; cookie_consent=20261231T0800")
	r.NoticeRequest("/a?page=abcdef123456&access_token=Qq7inAQuery12", []byte(`{"a": {"refreshToken": "Qq7inABody123"}}`))
	got := r.Text("got Qq7inAHeader1 Qq7inACookie1 Qq7inAQuery12 Qq7inABody123 4711abcd4711 20261231T0800 abcdef123456")
	if got != "got redacted redacted redacted redacted 4711abcd4711 20261231T0800 abcdef123456" {
		t.Error(got)
	}
	for i := range 2 * maxValues {
		r.NoticeHeader("X-Token", fmt.Sprint("manyTokensOfAPage", i))
	}
	if got := r.Text("typed Qq7 password"); got != "typed redacted" {
		t.Error(got)
	}
	for in, want := range map[string]string{"access_token, abc": "access_token, [redacted]", "v10.stomp, graphql-transport-ws": "", "chat, Qq7aaaaaaaaaaaaaaaaaaaa": "chat, [redacted]"} {
		if got := r.Header("Sec-WebSocket-Protocol", in); got != cmp.Or(want, in) {
			t.Errorf("%s gave %s", in, got)
		}
	}
}

func TestAPagesSourceLosesItsSecrets(t *testing.T) {
	const page = `<meta content="%s" name="csrf-token"><meta name=viewport content="width=device-width"><input name='_token' value='%[1]s'>
		<img src="/a.png?w=1&amp;X-Amz-Signature=%s"><script>window.S={"accessToken":"%[1]s","n":"tea"}</script>`
	if got := new(Redactor).HTML(fmt.Sprintf(page, "Qq7", "Qq7")); got != fmt.Sprintf(page, Mask, maskInURL) {
		t.Error(got)
	}
}

func TestARedactedAddressIsKnown(t *testing.T) {
	for address, want := range map[string]bool{Text("/?a=1&token=b#c"): true, "/?code=redacted-5d41402a": true, "/?status=redacted": false, "/redacted?token=b": false} {
		if WasRedacted(address) != want {
			t.Errorf("%s: want %v", address, want)
		}
	}
}

func TestADocumentKeepsItsNamesAndWhatIsToBeKept(t *testing.T) {
	got := new(Redactor).JSON([]byte(`{"token":"f1","url":"/?token=a","value":{"u":"/?token=b"}};x=1`), "value")
	if want := `{"token":"f1","url":"/?token=redacted","value":{"u":"/?token=b"}};x=1`; string(got) != want {
		t.Errorf("%s", got)
	}
}

func TestLogsHoldNoSecret(t *testing.T) {
	var out strings.Builder
	slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: LogAttr})).Info("at /?pin=Qq7", "error", errors.New("http://a:Qq7@h failed"))
	if strings.Contains(out.String(), "Qq7") || !strings.Contains(out.String(), "http://h failed") {
		t.Error(out.String())
	}
}

func FuzzBody(f *testing.F) {
	f.Add(`{"pin": 1, "a": [{"b": "/?token=x"}, "http://a:b@c"]}`)
	f.Add("a=%3Fb%3D%253Ftoken%253Dc&pw=1:2:3)")
	f.Fuzz(func(t *testing.T, body string) {
		var r Redactor
		r.NoticeRequest(body, []byte(body))
		r.HTML(body)
		got := r.Body(body)
		if strings.HasPrefix(body, "{") && json.Valid([]byte(body)) && !json.Valid([]byte(got)) {
			t.Errorf("%q gave %q", body, got)
		}
	})
}
