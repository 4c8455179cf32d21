package savedstate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"slowlane/internal/jsonsize"
	"slowlane/internal/plaintext"
	"slowlane/internal/weburl"
)

// Parse reads and checks a state, ours or Playwright's, in UTF-8 or, with a
// byte order mark, UTF-16. Warnings name the parts that will not be restored.
// Errors never quote a stored value.
func Parse(data []byte) (s *State, warnings []string, err error) {
	if len(data) > MaxBytes {
		return nil, nil, ErrTooLarge
	}
	if data = plaintext.Decode(data); !utf8.Valid(data) {
		return nil, nil, errors.New("the state is not UTF-8 text")
	}
	if err := checkLengths(data); err != nil {
		return nil, nil, err
	}
	s = new(State)
	if err := json.Unmarshal(data, s); err != nil {
		return nil, nil, describeJSONError(data, err)
	}
	if s.Cookies == nil && s.Origins == nil {
		return nil, nil, errors.New(`the state has neither "cookies" nor "origins"`)
	}
	// Chrome allows a cookie with an empty name, so only the JSON can tell that one is missing.
	var given struct {
		Cookies []struct{ Name, Value *string }
	}
	_ = json.Unmarshal(data, &given) // it has just been read as a State
	for i, c := range given.Cookies {
		if c.Name == nil || c.Value == nil {
			return nil, nil, fmt.Errorf("cookies[%d] needs a name and a value", i)
		}
	}
	if err := s.check(); err != nil {
		return nil, nil, err
	}
	s.Version = Version
	s.fillLists()
	return s, unsupported(data), nil
}

// checkLengths counts before anything is built, as an empty entry takes fifty times its bytes.
func checkLengths(data []byte) error {
	const recordsDepth = 8 // what lies deeper is kept as text
	var lists struct{ Cookies, Origins []struct{} }
	if jsonsize.Entries(data, recordsDepth, MaxEntries) > MaxEntries {
		return fmt.Errorf("the state has over %d cookies, items and records", MaxEntries)
	}
	_ = json.Unmarshal(data, &lists) // Parse reports what is wrong
	switch {
	case len(lists.Cookies) > MaxCookies:
		return fmt.Errorf("the state has %d cookies; the limit is %d", len(lists.Cookies), MaxCookies)
	case len(lists.Origins) > MaxOrigins:
		return fmt.Errorf("the state has %d origins; the limit is %d", len(lists.Origins), MaxOrigins)
	}
	return nil
}

func describeJSONError(data []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("the state is not JSON: line %d: %w", line(e.Offset), e)
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := map[reflect.Kind]string{
			reflect.String: "a string", reflect.Bool: "true or false", reflect.Slice: "a list",
			reflect.Struct: "an object", reflect.Float64: "a number",
		}[e.Type.Kind()]
		return fmt.Errorf("line %d: %s must be %s", line(e.Offset), cmp.Or(e.Field, "the state"), cmp.Or(want, "a whole number"))
	}
	return err
}

// unsupported names what Playwright can save and we do not restore.
func unsupported(data []byte) (warnings []string) {
	var extra struct {
		Credentials []json.RawMessage
		Origins     []struct {
			Origin string
			OPFS   []json.RawMessage
		}
	}
	_ = json.Unmarshal(data, &extra) // a part of another shape holds nothing to warn of
	if len(extra.Credentials) > 0 {
		warnings = append(warnings, "passkeys (credentials) are not restored")
	}
	for _, o := range extra.Origins {
		if len(o.OPFS) > 0 {
			warnings = append(warnings, fmt.Sprintf("the private files (opfs) of %s are not restored", o.Origin))
		}
	}
	return warnings
}

func (s *State) check() error {
	if s.Version < 0 || s.Version > Version {
		return fmt.Errorf("the state has version %d, and this Slowlane reads version %d", s.Version, Version)
	}
	for i := range s.Cookies {
		if err := s.Cookies[i].check(); err != nil {
			return fmt.Errorf("cookies[%d] (%.40q): %w", i, s.Cookies[i].Name, err)
		}
	}
	for i := range s.Origins {
		o := &s.Origins[i]
		if err := o.check(); err != nil {
			return fmt.Errorf("origins[%d]: %w", i, err)
		}
		if slices.ContainsFunc(s.Origins[:i], func(other Origin) bool { return other.Origin == o.Origin }) {
			return fmt.Errorf("origins[%d]: %s is listed twice", i, o.Origin)
		}
	}
	return nil
}

const (
	maxCookieBytes = 4096         // Chrome's limit on name and value together
	lastExpiry     = 253402300799 // the end of the year 9999
)

func (c *Cookie) check() error {
	if c.URL != "" {
		u, err := url.Parse(c.URL)
		if err != nil || weburl.Origin(c.URL) == "" {
			return errors.New("url must start with http:// or https://")
		}
		c.Domain = cmp.Or(c.Domain, u.Hostname())
		c.Path = cmp.Or(c.Path, u.Path[:strings.LastIndex(u.Path, "/")+1])
		c.Secure = c.Secure || u.Scheme == "https"
		c.URL = ""
	}
	c.Path = cmp.Or(c.Path, "/")
	if c.Expires == 0 {
		c.Expires = -1
	}
	sameSite, known := map[string]string{"": "", "strict": "Strict", "lax": "Lax", "none": "None"}[strings.ToLower(c.SameSite)]
	switch {
	case c.Name == "" && c.Value == "":
		return errors.New("name is missing")
	case c.Domain == "":
		return errors.New("domain is missing")
	case strings.ContainsAny(c.Domain, "/ "):
		return errors.New("domain must be a host name, such as .shop.example")
	case !strings.HasPrefix(c.Path, "/"):
		return errors.New("path must start with /")
	case !known:
		return fmt.Errorf("sameSite is %.20q; it must be Strict, Lax or None", c.SameSite)
	case c.Expires > lastExpiry || c.Expires < 0 && c.Expires != -1:
		return errors.New("expires must be Unix time in seconds, or -1 for a session cookie")
	case len(c.Name)+len(c.Value) > maxCookieBytes:
		return fmt.Errorf("name and value are longer than %d bytes", maxCookieBytes)
	case strings.ContainsFunc(c.Name+c.Value, func(r rune) bool { return r == ';' || r < utf8.RuneSelf && unicode.IsControl(r) }):
		return errors.New("name and value may hold no semicolon or control character")
	}
	c.SameSite = sameSite
	return nil
}

func (o *Origin) check() error {
	origin := weburl.Origin(o.Origin)
	if origin == "" {
		return fmt.Errorf("origin is %.80q; it must be like https://shop.example", o.Origin)
	}
	o.Origin = origin
	isString := func(v json.RawMessage) bool { return bytes.HasPrefix(v, []byte(`"`)) }
	for area, items := range map[string][]Item{"localStorage": o.LocalStorage, "sessionStorage": o.SessionStorage} {
		for i, item := range items {
			if !isString(item.Name) || !isString(item.Value) {
				return fmt.Errorf("%s[%d] needs a name and a value, both strings", area, i)
			}
		}
	}
	for i, db := range o.IndexedDB {
		if db.Version < 1 {
			return fmt.Errorf("indexedDB[%d] (%.40q) needs a version of 1 or more", i, db.Name)
		}
	}
	return nil
}
