package session

import (
	"context"
	"testing"

	"slowlane/farm/access"
)

func FuzzOnlyAKeyThatWasShownOpensASession(f *testing.F) {
	r := &Record{Key: "THEKEYOFTHESESSION", Caller: access.Caller{Owner: "a", TokenID: "tok_opener"}}
	keysOf := func(tokenID string) (string, string) {
		return r.Keys(access.WithCaller(context.Background(), access.Caller{TokenID: tokenID}))
	}
	for _, tokenID := range []string{"", "tok_opener", "tok_other"} {
		key, view := keysOf(tokenID)
		for seed, wantView := range map[string]bool{key: false, view: true} {
			if holder, viewOnly, ok := r.holderOf(seed); !ok || holder != tokenID || viewOnly != wantView {
				f.Errorf("%s is of %q, view %t, %t", seed, holder, viewOnly, ok)
			}
			f.Add(seed)
		}
		f.Add("k" + view[1:])
	}
	f.Add("")
	f.Add("..")
	f.Fuzz(func(t *testing.T, offered string) {
		holder, viewOnly, ok := r.holderOf(offered)
		if key, view := keysOf(holder); ok != (offered == key && !viewOnly || offered == view && viewOnly) {
			t.Errorf("%q opens the session: %t", offered, ok)
		}
	})
}
