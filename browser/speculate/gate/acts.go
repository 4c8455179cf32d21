package gate

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// These patterns fit a whole path segment or parameter, as words spells it.
const (
	signsOut = `(log|sign) ?(out|off)|end ?session|abmelden|ausloggen|d[eé]connexion|cerrar ?sesi[oó]n`
	destroys = `delete|remove|destroy|erase|purge|revoke|deactivate|unsubscribe|l[oö]e?schen|supprimer|eliminar`
	changes  = `del|trash|cancel|approve|reject|accept|decline|activate|enable|disable|toggle|(un)?publish|(up|down|un)?vote|(un)?like|(un)?follow|` +
		`redeem|untrash|restore|(un)?spam|unapprove|(un)?ban|suspend|refund|toggle (admin|active|status|visibility|done|published)|mark( all)? as \w+|mark( all)? (un)?read|(add|move) ?to ?(cart|basket|bag|wishlist)`
	// records are what programs act on. With another noun, as in /questions/7/delete-branch, a name is a title.
	records = `(id|item|record|row|entry|user|member|account|post|comment|message|file|photo|image|order|booking|product|task|todo|note|event|project|invite)s?`
)

var (
	// order acts as it stands, as in /logout or /account/delete.
	order = regexp.MustCompile(`^(((do|user|account|customer|member|admin|force) )?(` + signsOut + `)( all)?|` +
		`((force|hard|soft|bulk) )?(` + destroys + `)( all| account| confirmed)?|(empty|clear) (cart|basket)|mark all( as)? (un)?read)$`)
	// orderForObject acts if the URL also says on what, as in /orders/7/cancel or /deleteItem?id=7.
	orderForObject = regexp.MustCompile(`^((` + destroys + `|` + changes + `)( ?` + records + `)?|` + records + ` ?(` + destroys + `)|(cart|basket) (add|change))$`)
	// library is a folder whose pages are about their names, as /docs/api/delete is.
	library = regexp.MustCompile(`^(docs?|documentation|reference|manual|man|guides?|tutorials?|learn|help|faq|wiki|blog|news|search|tags?|tagged|` +
		`topics?|categor(y|ies)|define|dictionary|glossary|icons?|static|assets|blob|tree)$`)
	// commandParameter is a parameter whose value says what to do, as in ?action=logout.
	commandParameter = regexp.MustCompile(`^(action|act|do|op|cmd|command|task|method|mode|route|r|handler)$`)
	objectParameter  = regexp.MustCompile(`(^| )(\pL?id|ids|uuid|key|token|sku|item|product|post|\pL*nonce)$`)
	// collection is a folder of records, whose next segment names one, as in /users/jane.
	collection = regexp.MustCompile(`^` + records + `$`)
	// destroyer is a folder whose next segment names what goes, as in /blog/delete/my-first-post.
	destroyer = regexp.MustCompile(`^(delete|destroy)$`)
	// identifier is a number, or a long word with a digit in it.
	identifier = regexp.MustCompile(`^(\d+|[\w-]*\d[\w-]{5,}|[\w-]{5,}\d[\w-]*)$`)
	// handlerExtensions are those of programs. Any other names a file.
	handlerExtensions = []string{"", ".php", ".asp", ".aspx", ".ashx", ".jsp", ".do", ".action", ".cgi", ".pl", ".cfm", ".json"}

	camelHump = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	separator = regexp.MustCompile(`[-_./]+`)
)

// words spells deleteItem, delete_item and Delete-Item alike.
func words(name string) string {
	return strings.TrimSpace(strings.ToLower(separator.ReplaceAllString(camelHump.ReplaceAllString(name, "$1 $2"), " ")))
}

// PlainlyActs reports whether a GET of the address is held back by default.
func PlainlyActs(address string) bool {
	u, err := parseURL(address)
	return err == nil && plainlyActs(u)
}

// plainlyActs reports whether a URL is an order to change something. Unlike the prefetcher's guess it
// errs towards no, since a page that is held back is missing from its branch.
func plainlyActs(u *url.URL) bool {
	address, _, _ := strings.Cut(strings.ToLower(u.Path), ";") // as in ;jsessionid=
	segments := strings.FieldsFunc(u.Path, func(r rune) bool { return r == '/' })
	hasObject := slices.ContainsFunc(segments, identifier.MatchString)
	if n := len(segments); n > 2 && collection.MatchString(words(segments[n-3])) {
		hasObject = true
	}
	query := u.Query()
	for name, values := range query {
		hasObject = hasObject || objectParameter.MatchString(words(name)) || name == "c" && identifier.MatchString(values[0]) // WordPress's comment
	}
	acts := func(name string) bool {
		return order.MatchString(name) || hasObject && orderForObject.MatchString(name)
	}
	if queryActs(query, acts) {
		return true
	}
	return slices.Contains(handlerExtensions, path.Ext(address)) && pathActs(segments, acts)
}

func queryActs(query url.Values, acts func(name string) bool) bool {
	for raw, values := range query {
		name, value := words(raw), values[0]
		isObject := value != "0" && identifier.MatchString(value)
		switch {
		case raw == "_method" && !safe(strings.ToUpper(value)),
			commandParameter.MatchString(name) && acts(words(path.Base(value))),
			// A bare ?logout is what sign-in pages get afterwards.
			order.MatchString(name) && (value == "true" || isObject),
			orderForObject.MatchString(name) && isObject:
			return true
		}
	}
	return false
}

// pathActs judges the last segment that is no identifier, alone and with the one before it.
func pathActs(segments []string, acts func(name string) bool) bool {
	var names []string
	inLibrary := false
	for i, segment := range segments {
		segment, _, _ = strings.Cut(segment, ";")
		name := words(strings.TrimSuffix(segment, path.Ext(segment)))
		if identifier.MatchString(segment) {
			inLibrary = inLibrary && i < len(segments)-2 // /blog/7/delete and /tags/delete/7 are about a record
			continue
		}
		names = append(names, name)
		inLibrary = inLibrary || library.MatchString(name)
	}
	n := len(names)
	if n > 1 && n == len(segments) && destroyer.MatchString(names[n-2]) && !slices.ContainsFunc(names[:n-2], isManual) {
		return true
	}
	if n == 0 || inLibrary {
		return false
	}
	return acts(names[n-1]) || n > 1 && (names[n-2] == "cart" || names[n-2] == "basket") && acts(names[n-2]+" "+names[n-1])
}

// isManual reports a library that holds no records of its users.
func isManual(name string) bool { return library.MatchString(name) && name != "blog" && name != "news" }
