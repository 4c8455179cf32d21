package prefetch

import (
	"bytes"
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/andybalholm/cascadia"
	"golang.org/x/net/html"

	"slowlane/farm"
	"slowlane/internal/weburl"
)

// actionWords fits the words of a link that would do something, in lower case and parted by spaces.
var actionWords = regexp.MustCompile(`\b((log|sign) ?(out|off)|(add|move) ?to ?(cart|basket|bag|wishlist)|cart add|mark (as |all )*read|opt ?out|` +
	`del|delete|remove|destroy|erase|purge|trash|unsubscribe|subscribe|cancel|revoke|deactivate|activate|disable|enable|disconnect|reset|clear|` +
	`confirm|approve|reject|accept|decline|verify|pay|buy|purchase|checkout|place ?order|(up|down)?vote|(un)?like|(un)?follow|toggle|` +
	`(un)?publish|redeem|action|token|csrf|xsrf|(wp)?nonce|sesskey|` +
	`abmelden|ausloggen|löschen|déconnexion|deconnexion|supprimer|cerrar sesi[oó]n|salir|eliminar|borrar)\b`)

var (
	camelHump = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	nonLetter = regexp.MustCompile(`\PL+`)
)

// soundsLikeAction errs towards yes: a page that is not prefetched is only slower.
func soundsLikeAction(text string) bool {
	return slices.ContainsFunc([]string{text, camelHump.ReplaceAllString(text, "$1 $2")}, func(s string) bool {
		return actionWords.MatchString(strings.ToLower(nonLetter.ReplaceAllString(s, " ")))
	})
}

func isAction(u *url.URL) bool {
	query, err := url.QueryUnescape(u.RawQuery)
	return err != nil || soundsLikeAction(u.Path+" "+query)
}

// Page is a document in which links are looked up.
type Page struct {
	root *html.Node
	base *url.URL
}

var (
	anchors = cascadia.MustCompile("a[href]")
	baseTag = cascadia.MustCompile("base[href]")
	actors  = cascadia.MustCompile("[download], [onclick], [role=button], [rel~=nofollow i], [data-method], [data-confirm], [data-remote], " +
		"[data-turbo-method], [data-turbo-confirm], [hx-post], [hx-put], [hx-patch], [hx-delete], [hx-confirm]")
	blockers = cascadia.MustCompile("link[rel~=stylesheet i][href], script[src]:not([nomodule]), link[rel~=modulepreload i][href]")
	pictures = cascadia.MustCompile("img[src]:not([loading=lazy i]):not([srcset]):not(picture > img)")
)

// Parse reads the HTML that was found at a URL.
func Parse(at *url.URL, source []byte) Page {
	root, err := html.Parse(bytes.NewReader(source))
	if err != nil {
		root = &html.Node{} // It is nested too deeply.
	}
	p := Page{root, at}
	if tag := baseTag.MatchFirst(root); tag != nil {
		p.base = cmp.Or(p.resolve(attribute(tag, "href")), at)
	}
	return p
}

func attribute(n *html.Node, name string) string {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

// resolve returns an http(s) URL without its fragment, or nil.
func (p Page) resolve(reference string) *url.URL {
	u, err := p.base.Parse(strings.TrimSpace(reference))
	if err != nil || farm.CheckURL(u.String()) != nil || u.User != nil {
		return nil
	}
	u.Fragment, u.RawFragment, u.Path = "", "", cmp.Or(u.Path, "/")
	u.Host = strings.TrimPrefix(weburl.OriginOf(u), u.Scheme+"://")
	return u
}

// name is about what a snapshot calls a link.
func name(a *html.Node) string { return cmp.Or(labels(a)...) }

// labels are all the words of a link, in the order in which they name it.
func labels(a *html.Node) []string {
	var text strings.Builder
	for n := range a.Descendants() {
		if n.Type == html.TextNode {
			text.WriteString(n.Data)
		} else {
			text.WriteString(attribute(n, "alt"))
		}
	}
	return []string{attribute(a, "aria-label"), strings.Join(strings.Fields(text.String()), " "), attribute(a, "title")}
}

func looksLikeAction(a *html.Node) bool {
	return actors(a) || slices.ContainsFunc(labels(a), soundsLikeAction)
}

// linkTo finds a link by its address. Of several, one that looks like an action counts.
func (p Page) linkTo(address *url.URL) (found *html.Node) {
	want := address.String()
	for _, a := range anchors.MatchAll(p.root) {
		if to := p.resolve(attribute(a, "href")); to != nil && to.String() == want && (found == nil || looksLikeAction(a)) {
			found = a
		}
	}
	return found
}

// link finds the link that a step's target names: by its whole URL, by its name, or by a CSS selector
// for it or for something in it.
func (p Page) link(target string) *html.Node {
	if address := (Page{base: &url.URL{}}).resolve(target); address != nil {
		return p.linkTo(address)
	}
	if quoted, ok := strings.CutPrefix(target, "link "); ok {
		if want, err := strconv.Unquote(quoted); err == nil {
			return cascadia.Selector(func(n *html.Node) bool { return anchors(n) && name(n) == want }).MatchFirst(p.root)
		}
	}
	selector, err := cascadia.Compile(target)
	if err != nil {
		return nil
	}
	n := selector.MatchFirst(p.root)
	for n != nil && !anchors(n) {
		n = n.Parent
	}
	return n
}

// next returns the page to which steps lead first, and the steps after that. It returns nil
// where only the browser can tell. acts marks a link that looks like an action.
func (p Page) next(steps []farm.Step) (to *url.URL, acts bool, rest []farm.Step) {
	for i, step := range steps {
		switch step.Action {
		case farm.ActionHover, farm.ActionScroll, farm.ActionWait, farm.ActionFill, farm.ActionType, farm.ActionCheck, farm.ActionUncheck, farm.ActionSelect,
			farm.ActionSelectText, farm.ActionPinch:
		case farm.ActionNavigate:
			return p.resolve(cmp.Or(string(step.Value), step.Target)), false, steps[i+1:]
		case farm.ActionClick:
			// A click on something else, such as a menu's button, may well leave the page in place.
			if a := p.link(step.Target); a != nil && !strings.HasPrefix(attribute(a, "href"), "#") {
				return p.resolve(attribute(a, "href")), looksLikeAction(a), steps[i+1:]
			}
		default:
			return nil, false, nil
		}
	}
	return nil, false, nil
}

// assets lists what the page is sure to load, with what blocks it first.
func (p Page) assets(withPictures bool) (list []*url.URL) {
	nodes := blockers.MatchAll(p.root)
	if withPictures {
		nodes = append(nodes, pictures.MatchAll(p.root)...)
	}
	for _, n := range nodes {
		if reference := cmp.Or(attribute(n, "src"), attribute(n, "href")); reference != "" {
			if u := p.resolve(reference); u != nil {
				list = append(list, u)
			}
		}
	}
	return list
}
