package farm

import (
	"cmp"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"slowlane/emulation"
)

// Limits of a ForkNetwork.
const (
	MaxGateRules    = 100 // in each list
	MaxPrefetchRate = 50
	maxPattern      = 2000
	maxGivenBodies  = 4 << 20
)

// Validate refuses settings that could not be followed.
func (n ForkNetwork) Validate() error {
	return cmp.Or(n.Writes.Validate(), n.Prefetch.validate(), n.Determinism.validate())
}

// checkEach checks a list's length and entries, and names the entry in an error.
func checkEach[T any](field string, list []T, check func(T) error) error {
	if len(list) > MaxGateRules {
		return Invalid("%s has %d entries", field, len(list)).WithHint("Give at most %d.", MaxGateRules)
	}
	for i, entry := range list {
		if err := check(entry); err != nil {
			return At(err, "%s[%d]", field, i)
		}
	}
	return nil
}

func errOf[T any](parse func(string) (T, error)) func(string) error {
	return func(s string) error {
		_, err := parse(s)
		return err
	}
}

// Validate refuses rules that could not be followed. A nil policy is valid.
func (w *WritePolicy) Validate() error {
	if w == nil {
		return nil
	}
	room := maxGivenBodies
	return cmp.Or(
		checkEach("writes.allow", w.Allow, func(s string) error {
			p, err := ParseRequestPattern(s)
			if err == nil && p.Socket() && p.path != "/*" {
				return Invalid("%.200q names a path, but WebSockets are allowed by host", s).WithHint("Write it as wss://HOST/*.")
			}
			return err
		}),
		checkEach("writes.unsafe_gets", w.UnsafeGets, errOf(ParseRequestPattern)),
		checkEach("writes.block_hosts", w.BlockHosts, errOf(ParseHost)),
		checkEach("writes.shadow", w.Shadow, Shadow.validate),
		checkEach("writes.respond", w.Respond, func(r GivenResponse) error {
			room -= len(r.Body)
			if room < 0 {
				return Invalid("the bodies are too large").WithHint("Together they may have %d MiB.", maxGivenBodies>>20)
			}
			return r.validate()
		}),
	)
}

func (s Shadow) validate() error {
	from, fromErr := ParseOrigin(s.From)
	to, toErr := ParseOrigin(s.To)
	if err := cmp.Or(fromErr, toErr); err != nil || from != to {
		return err
	}
	return Invalid("from and to are both %s", from).WithHint("To let writes reach the real origin, use writes.allow.")
}

func (r GivenResponse) validate() error {
	if r.Status != 0 && (r.Status < 200 || r.Status > 599) {
		return Invalid("status is %d", r.Status).WithHint("Give 200 to 599.")
	}
	if len(r.Headers) > MaxGateRules {
		return Invalid("there are %d headers", len(r.Headers)).WithHint("Give at most %d.", MaxGateRules)
	}
	for name, value := range r.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || len(name)+len(value) > 16<<10 {
			return Invalid("the header %.80q is not valid", name).WithHint("A header is one line of at most 16 KiB.")
		}
	}
	p, err := ParseRequestPattern(r.Match)
	if err == nil && p.Socket() {
		return Invalid("a WebSocket cannot be given a response").WithHint("Allow its host, or leave it blocked.")
	}
	return err
}

func (p *Prefetch) validate() error {
	if p == nil {
		return nil
	}
	if p.RatePerS < 0 || p.RatePerS > MaxPrefetchRate {
		return Invalid("prefetch.rate_per_s is %g", p.RatePerS).WithHint("Give more than 0 and at most %d.", MaxPrefetchRate)
	}
	return cmp.Or(checkEach("prefetch.urls", p.URLs, CheckURL), checkEach("prefetch.origins", p.Origins, errOf(ParseOrigin)))
}

func (d *Determinism) validate() error {
	if d == nil {
		return nil
	}
	if _, err := d.Instant(time.Time{}); err != nil {
		return err
	}
	if len(d.CryptoOrigins) > 0 && d.Seed == nil {
		return Invalid("determinism.crypto_origins needs a seed").WithHint("Set determinism.seed.")
	}
	_, err := emulation.Conditions{Timezone: d.Timezone, Locale: d.Locale}.Resolve(emulation.Host{})
	return cmp.Or(err, checkEach("determinism.crypto_origins", d.CryptoOrigins, errOf(ParseOrigin)))
}

// Instant is the time that Clock names, or nil if it is not set.
func (d *Determinism) Instant(now time.Time) (*time.Time, error) {
	switch clock := strings.ToUpper(strings.TrimSpace(d.Clock)); clock {
	case "":
		return nil, nil
	case "NOW":
		return &now, nil
	default:
		at, err := time.Parse(time.RFC3339, clock)
		if err != nil {
			return nil, Invalid("determinism.clock is %.80q", d.Clock).WithHint("Give a time such as 2030-01-02T15:04:05Z, or now.")
		}
		return &at, nil
	}
}
