package verdict

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/internal/weburl"
)

// LookScript is an expression that describes the document that it is evaluated in, as a Look.
//
//go:embed look.js
var LookScript string

// Look is what a document shows that speaks for or against its being the page that was meant.
type Look struct {
	// Password says that it asks for an existing password in its first screen, outside headers and side bars.
	Password bool `json:"password"`
	// Modal says that this field is in a dialog that covers the page.
	Modal bool `json:"modal"`
	// Identifier says that it asks for a name or an address and nothing else, and Provider that it
	// offers to sign in through another service.
	Identifier bool `json:"identifier"`
	Provider   bool `json:"provider"`
	// Titled says that its title or a main heading speaks of signing in, and Button that its form's button does.
	Titled bool `json:"titled"`
	Button bool `json:"button"`
	// Invites says that it has next to nothing but a link or button to sign in.
	Invites bool `json:"invites"`
	// Open says that it offers to sign out, or to go on as a guest.
	Open bool `json:"open"`
	// Prose counts the characters of its text, apart from forms, links, headers and footers.
	Prose int `json:"prose"`
	// Content is Prose with the forms and links.
	Content int `json:"content"`
	// Headlines are its title, its main headings and, if it has next to no text, the start of that.
	Headlines []string `json:"headlines"`
	// Consent says that it shows nothing but a question about cookies.
	Consent bool `json:"consent"`
	// Failed says that the document did not load, or came with an error's status.
	Failed bool `json:"failed"`
	// Area is that of its viewport, in CSS pixels.
	Area float64 `json:"area"`
}

// How much prose a page may have that is little more than its form, and one that also has a sales pitch
// and small print.
const bareProse, shortProse = 300, 1500

// Short reports whether the document has so little of its own that a frame may be its content.
func (l Look) Short() bool { return l.Prose < bareProse }

var (
	// signInPath matches the addresses that are nothing but sign-in pages.
	signInPath = regexp.MustCompile(`(?i)(^|[/#!._-])(log[-_]?(in|on)|sign[-_]?(in|on)|sessions?/new|authorize|sso|saml2?|oauth2?)(\.\w+)?/?$`)
	// accountPath matches the addresses on which a password field is no surprise.
	accountPath = regexp.MustCompile(`(?i)log[-_]?(in|on)|sign[-_]?(in|on|up)|regist|passw|anmeld|connexion|(^|/)(auth|sso|join)(/|$)|sessions?/new`)
	// returnParameter matches the names under which a sign-in page is told where to go back to.
	returnParameter = regexp.MustCompile(`(?i)[?&](next|continue|from|goto|came_from|destination|callback_?url|(return|redirect)[-_]?(to|ur[li]|path)?)=`)
)

// moved reports whether the load ended on another page than it began on.
func (e Evidence) moved() bool {
	return farm.Route(e.Asked) != farm.Route(e.Shown) || weburl.Site(e.Asked) != weburl.Site(e.Shown)
}

// ledToSignIn reports whether the tab shows a sign-in page that nobody asked for.
func (e Evidence) ledToSignIn(expect farm.Expect) bool {
	if !e.moved() {
		asked := accountPath.MatchString(farm.Route(e.Asked)) || accountPath.MatchString(strings.Split(weburl.Site(e.Asked), ".")[0])
		return !asked && slices.ContainsFunc(e.Looks, func(l Look) bool { return l.wall() && !e.Looks[0].Open && !e.vouchesFor(l, expect) })
	}
	// A pattern such as /* that happens to cover the sign-in page does not ask for it.
	named := expect.URL != "" && (!strings.Contains(expect.URL, "*") || accountPath.MatchString(expect.URL))
	if named || signInPath.MatchString(farm.Route(e.Asked)) {
		return false
	}
	atSignIn, sentBack := signInPath.MatchString(farm.Route(e.Shown)), returnParameter.MatchString(e.Shown)
	if atSignIn && (sentBack || len(e.Looks) == 0 || e.Looks[0].Short()) {
		return true
	}
	return slices.ContainsFunc(e.Looks, func(l Look) bool {
		asks := l.Password || l.Identifier || l.Provider
		return l.wall() || l.Password && (atSignIn || sentBack) || l.Prose < shortProse && (l.Titled && (asks || sentBack) || asks && (sentBack || atSignIn))
	})
}

// vouchesFor reports whether what the caller expects shows that a document which looks like a wall is the right
// page. A plain wall must be named as one, since "Sign in to see your orders" has the words of the page behind it.
func (e Evidence) vouchesFor(l Look, expect farm.Expect) bool {
	var found string
	if e.HasText {
		found += strings.ReplaceAll(expect.Text, " ", "")
	}
	if e.HasSelector {
		found += expect.Selector
	}
	plain := l.Password && l.Titled
	return found != "" && (!plain || accountPath.MatchString(found))
}

// wall reports whether signing in is what the document is for.
func (l Look) wall() bool {
	if l.Password {
		return l.Modal || l.Titled || l.Prose < bareProse || l.Button && l.Prose < shortProse
	}
	return l.Invites && (l.Titled || l.Provider) || l.Prose < bareProse && (l.Titled && (l.Identifier || l.Provider) || l.Identifier && l.Button)
}
