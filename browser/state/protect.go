package state

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"slowlane/browser/chrome"
	"slowlane/farm/savedstate"
)

// Reinstate gives tab's context the credentials of before that it no longer has, in cookies and local
// storage. It reports whether there were any. An app erases those when it cannot renew its login.
func (k *Keeper) Reinstate(ctx context.Context, tab *chrome.Target, before *savedstate.State) (lost bool, err error) {
	now, _, err := k.Capture(ctx, tab)
	if err != nil {
		return false, err
	}
	jar, items := byKey(now.Cookies), shareItems(now)
	missing := new(savedstate.State)
	for key, c := range byKey(before.Cookies) {
		if jar[key].Value == "" && c.Value != "" && k.IsCredential(c.Name, c.Value, c.HTTPOnly) {
			missing.Cookies = append(missing.Cookies, c)
		}
	}
	for _, o := range before.Origins {
		erased := slices.DeleteFunc(slices.Clone(o.LocalStorage), func(item savedstate.Item) bool {
			var name, was string
			if errors.Join(json.Unmarshal(item.Name, &name), json.Unmarshal(item.Value, &was)) != nil || !k.IsCredential(name, was, false) {
				return true
			}
			is := items[itemKey{o.Origin, true, name}]
			return is != nil && (is.atHome == was || k.stillHoldsLogin(name, was, is.atHome))
		})
		if len(erased) > 0 {
			missing.Origins = append(missing.Origins, savedstate.Origin{Origin: o.Origin, LocalStorage: erased})
		}
	}
	if len(missing.Cookies)+len(missing.Origins) == 0 {
		return false, nil
	}
	return true, k.Restore(ctx, tab, missing)
}

// stillHoldsLogin tells a renewed entry from one that was emptied, as {"token": null} is.
func (k *Keeper) stillHoldsLogin(name, was, is string) bool {
	if k.IsCredential("", was, false) { // by its content, whatever its name
		return k.IsCredential("", is, false) || !json.Valid([]byte(was)) && len(is) > len(was)/2
	}
	return k.IsCredential(name, is, false) && is != "undefined" && is != "{}"
}
