package gate

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/binary"
	"time"

	"github.com/chromedp/cdproto/cdp"

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/farm"
)

//go:embed pins.js
var pinsScript string

// pinScript is the call of pins.js for settings that have been validated, or "" if they need none.
func pinScript(d *farm.Determinism) string {
	if d == nil {
		return ""
	}
	at, _ := d.Instant(time.Now())
	if d.Seed == nil && at == nil {
		return ""
	}
	options := map[string]any{"seed": nil, "now": nil, "cryptoOrigins": parseAll([]string{}, d.CryptoOrigins, farm.ParseOrigin)}
	if at != nil {
		options["now"] = at.UnixMilli()
	}
	if d.Seed != nil {
		sum := sha256.Sum256(binary.BigEndian.AppendUint64(nil, uint64(*d.Seed)))
		words := make([]uint32, 4)
		for i := range words {
			words[i] = binary.BigEndian.Uint32(sum[4*i:])
		}
		options["seed"] = words
	}
	return invoke(pinsScript, options)
}

// place is the pinned time zone and locale.
func (s *Scope) place() emulation.Conditions {
	if d := s.settings.Determinism; d != nil {
		return emulation.Conditions{Timezone: d.Timezone, Locale: d.Locale}
	}
	return emulation.Conditions{}
}

// profile is the lease's conditions in the pinned place. Those of the parent's tab alone are not copied.
func (s *Scope) profile() emulation.Profile {
	p := s.network.Emulator.Profile(0)
	place, _ := s.place().Resolve(emulation.Host{}) // validated
	p.Timezone, p.Locale = cmp.Or(place.Timezone, p.Timezone), cmp.Or(place.Locale, p.Locale)
	return p
}

func (s *Scope) pinContext(id cdp.BrowserContextID) (unpin func()) {
	if s.place().IsZero() {
		return func() {}
	}
	return s.network.Emulator.Pin(id, s.profile())
}

// pinTab gives a tab the place as conditions of its own, which last as long as it does.
func (s *Scope) pinTab(ctx context.Context, tab *chrome.Target) error {
	if s.place().IsZero() {
		return nil
	}
	_, err := s.network.Emulator.Apply(ctx, emulation.Change{Conditions: s.place(), TabID: &tab.TabID})
	return err
}
