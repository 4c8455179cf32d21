package state

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"slowlane/farm/savedstate"
	"slowlane/internal/weburl"
)

// itemKey names an entry of local or session storage.
type itemKey struct {
	origin string
	local  bool
	name   string
}

// sharedItem is an entry's value as the session is known to have it, and as the copy has.
type sharedItem struct{ atHome, inCopy string }

func shareItems(given *savedstate.State) map[itemKey]*sharedItem {
	shared := map[itemKey]*sharedItem{}
	for _, o := range given.Origins {
		for local, items := range map[bool][]savedstate.Item{true: o.LocalStorage, false: o.SessionStorage} {
			for _, item := range items {
				var name, value string
				if json.Unmarshal(item.Name, &name) == nil && json.Unmarshal(item.Value, &value) == nil {
					shared[itemKey{o.Origin, local, name}] = &sharedItem{value, value}
				}
			}
		}
	}
	return shared
}

// itemEvent is what is read of an entry's change. Session storage cannot be read once its tab has gone.
type itemEvent struct {
	Area struct {
		Origin string `json:"securityOrigin"`
		Local  bool   `json:"isLocalStorage"`
	} `json:"storageId"`
	Name  string `json:"key"`
	Value string `json:"newValue"`
}

// noteItem needs mu.
func (c *Copy) noteItem(e itemEvent) {
	if item := c.items[itemKey{e.Area.Origin, e.Area.Local, e.Name}]; item != nil {
		item.inCopy = e.Value
	}
}

// returnItems needs syncing.
func (c *Copy) returnItems(ctx context.Context) (err error) {
	changed := map[itemKey]sharedItem{}
	c.mu.Lock()
	for key, item := range c.items {
		if item.inCopy != item.atHome {
			changed[key] = *item
		}
	}
	c.mu.Unlock()
	for key, item := range changed {
		if !c.wasRotated(key.name, item.atHome, item.inCopy) {
			continue
		}
		err = errors.Join(err, c.replaceItem(ctx, key, item))
		c.mu.Lock()
		c.items[key].atHome = item.inCopy
		c.mu.Unlock()
	}
	return err
}

// replaceItem sets an entry of the session, wherever it still has the old value.
func (c *Copy) replaceItem(ctx context.Context, key itemKey, item sharedItem) (err error) {
	change := map[string]any{"origin": key.origin, "local": key.local, "name": key.name, "old": item.atHome, "value": item.inCopy}
	if key.local {
		return c.keeper.withStandIn(ctx, c.home.Context, func(stand standIn) error {
			_, err := stand.call(ctx, key.origin, "replaceItem", change)
			return err
		})
	}
	for _, tab := range c.keeper.tabsOf(c.home.Context) {
		if weburl.Origin(tab.URL()) == key.origin && !tab.Private {
			asking, cancel := context.WithTimeout(ctx, tabPatience)
			_, failure := callStorage(asking, tab, "replaceItem", change)
			cancel()
			err = errors.Join(err, failure)
		}
	}
	return err
}

// recordChange is how a store of IndexedDB has changed. Each record is JSON.
type recordChange struct {
	Database string   `json:"database"`
	Store    string   `json:"store"`
	Old      []string `json:"old"`
	New      []string `json:"new"`
}

// returnRecords needs syncing.
func (c *Copy) returnRecords(ctx context.Context) error {
	c.mu.Lock()
	called := c.traffic.called
	c.mu.Unlock()
	if !called || len(c.databases) == 0 {
		return nil
	}
	changes := map[string][]recordChange{}
	err := c.keeper.withStandIn(ctx, c.context, func(stand standIn) error {
		for origin, before := range c.databases {
			text, err := stand.call(ctx, origin, "read", savedstate.MaxBytes)
			if err != nil {
				return err
			}
			if text == "" {
				return savedstate.ErrTooLarge
			}
			var now savedstate.Origin
			if err := json.Unmarshal([]byte(text), &now); err != nil {
				return err
			}
			if rotated := c.rotatedRecords(before, now.IndexedDB); len(rotated) > 0 {
				changes[origin], c.databases[origin] = rotated, now.IndexedDB
			}
		}
		return nil
	})
	if len(changes) == 0 {
		return err
	}
	return errors.Join(err, c.keeper.withStandIn(ctx, c.home.Context, func(stand standIn) (err error) {
		for origin, rotated := range changes {
			_, failure := stand.call(ctx, origin, "replaceRecords", rotated)
			err = errors.Join(err, failure)
		}
		return err
	}))
}

type storeKey struct{ database, store string }

// recordsOf returns the set of each store's records.
func recordsOf(databases []savedstate.Database) map[storeKey]map[string]bool {
	stores := map[storeKey]map[string]bool{}
	for _, db := range databases {
		for _, store := range db.Stores {
			records := map[string]bool{}
			for _, record := range store.Records {
				text, _ := json.Marshal(record) // It was read from JSON.
				records[string(text)] = true
			}
			stores[storeKey{db.Name, store.Name}] = records
		}
	}
	return stores
}

func (c *Copy) rotatedRecords(before, after []savedstate.Database) (changes []recordChange) {
	only := func(a, b map[string]bool) []string {
		return slices.DeleteFunc(slices.Collect(maps.Keys(a)), func(record string) bool { return b[record] })
	}
	list := func(records []string) string { return "[" + strings.Join(records, ",") + "]" }
	now := recordsOf(after)
	for key, was := range recordsOf(before) {
		change := recordChange{key.database, key.store, only(was, now[key]), only(now[key], was)}
		if c.wasRotated(key.store, list(change.Old), list(change.New)) {
			changes = append(changes, change)
		}
	}
	return changes
}
