// Package savedstate is the format of a saved login: cookies and each origin's
// storage. It is Playwright's storageState JSON with two more fields, version
// and sessionStorage, which Playwright ignores.
package savedstate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"slowlane/farm"
)

const (
	// Version is the format that this package writes.
	Version = 1
	// MaxBytes limits a state's JSON.
	MaxBytes = 16 << 20
	// MaxOrigins limits the origins of a state; each takes a page load to restore.
	MaxOrigins = 200
	// MaxCookies limits the cookies of a state. Chrome keeps about 3,300.
	MaxCookies = 5000
	// MaxEntries limits a state's cookies, storage items and IndexedDB records together.
	MaxEntries = 500_000
)

// State is what a browser context remembers of the sites that it visited.
type State struct {
	Version int      `json:"version"`
	Cookies []Cookie `json:"cookies"`
	Origins []Origin `json:"origins"`
}

// Cookie is one cookie. A Domain without a leading dot means that host alone.
type Cookie struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Domain string `json:"domain"`
	Path   string `json:"path"`
	// URL may stand for Domain and Path in a file; Parse resolves it.
	URL string `json:"url,omitempty"`
	// Expires is in Unix seconds, or -1 for a session cookie.
	Expires  float64 `json:"expires"`
	HTTPOnly bool    `json:"httpOnly"`
	Secure   bool    `json:"secure"`
	SameSite string  `json:"sameSite,omitempty"`
	// PartitionKey is the top-level site of a partitioned cookie.
	PartitionKey      string `json:"partitionKey,omitempty"`
	CrossSiteAncestor *bool  `json:"_crHasCrossSiteAncestor,omitempty"`
}

// Origin is the storage of one origin, such as https://shop.example.
type Origin struct {
	Origin         string     `json:"origin"`
	LocalStorage   []Item     `json:"localStorage"`
	SessionStorage []Item     `json:"sessionStorage,omitempty"`
	IndexedDB      []Database `json:"indexedDB,omitempty"`
}

// Empty reports whether the origin stores nothing.
func (o Origin) Empty() bool {
	return len(o.LocalStorage)+len(o.SessionStorage)+len(o.IndexedDB) == 0
}

// Item is an entry of local or session storage. Both parts are JSON strings,
// kept raw: sites store compressed data as lone surrogates, which a Go string
// would replace.
type Item struct {
	Name  json.RawMessage `json:"name"`
	Value json.RawMessage `json:"value"`
}

// Database is an IndexedDB database.
type Database struct {
	Name    string        `json:"name"`
	Version int64         `json:"version"`
	Stores  []ObjectStore `json:"stores"`
}

// KeyPath is the key path of a store or an index: one path, several, or none.
type KeyPath struct {
	Path  *string  `json:"keyPath,omitempty"`
	Paths []string `json:"keyPathArray,omitempty"`
}

// ObjectStore is a table of a Database.
type ObjectStore struct {
	Name string `json:"name"`
	KeyPath
	AutoIncrement bool     `json:"autoIncrement"`
	Indexes       []Index  `json:"indexes"`
	Records       []Record `json:"records"`
}

// Index is an index of an ObjectStore.
type Index struct {
	Name string `json:"name"`
	KeyPath
	MultiEntry bool `json:"multiEntry"`
	Unique     bool `json:"unique"`
}

// Record is a row of an ObjectStore. A key or a value that JSON cannot hold,
// such as a Date, is in the Encoded field, in a form that only the page reads.
type Record struct {
	Key          json.RawMessage `json:"key,omitempty"`
	KeyEncoded   json.RawMessage `json:"keyEncoded,omitempty"`
	Value        json.RawMessage `json:"value,omitempty"`
	ValueEncoded json.RawMessage `json:"valueEncoded,omitempty"`
}

// ErrTooLarge reports a state above MaxBytes.
var ErrTooLarge = fmt.Errorf("the state is larger than %d MiB", MaxBytes>>20)

// Marshal returns the state as JSON that both Parse and Playwright read.
func (s *State) Marshal() ([]byte, error) {
	s.Version = Version
	s.fillLists()
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(s); err != nil {
		return nil, err
	}
	if buf.Len() > MaxBytes {
		return nil, ErrTooLarge
	}
	return buf.Bytes(), nil
}

// fillLists makes absent lists empty, since Playwright refuses null.
func (s *State) fillLists() {
	fill(&s.Cookies)
	fill(&s.Origins)
	for i := range s.Origins {
		o := &s.Origins[i]
		fill(&o.LocalStorage)
		for j := range o.IndexedDB {
			db := &o.IndexedDB[j]
			fill(&db.Stores)
			for k := range db.Stores {
				fill(&db.Stores[k].Indexes)
				fill(&db.Stores[k].Records)
			}
		}
	}
}

func fill[T any](list *[]T) {
	if *list == nil {
		*list = []T{}
	}
}

// Refusal gives an error of this package the form that users see.
func Refusal(err error) error {
	if errors.Is(err, ErrTooLarge) {
		return farm.Errorf(http.StatusRequestEntityTooLarge, farm.CodeStateTooLarge, "%v", err).WithHint("Clear the storage that the login does not need.")
	}
	return farm.Errorf(http.StatusBadRequest, farm.CodeInvalidState, "%v", err).WithHint("Send the JSON that Playwright's storageState() or an export of a state gives.")
}
