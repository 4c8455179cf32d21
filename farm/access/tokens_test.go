package access_test

import (
	"slices"
	"strings"
	"testing"

	"slowlane/farm"
	"slowlane/farm/access"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm/simtest"
)

func TestARevokedTokenTakesItsKeysLinksAndWorkWithIt(t *testing.T) {
	node := simtest.Idle(t)
	token, err := node.Tokens.Create(t.Context(), farm.TokenRequest{Owner: " Ann "}, "")
	ft.Must(t, err)
	who, err := node.Tokens.Authenticate(t.Context(), token.Secret)
	if err != nil || who.Owner != "ann" || !who.NoEmulation {
		t.Fatalf("got %+v, %v", who, err)
	}
	ann := access.WithCaller(t.Context(), who.Caller)
	queued, err := node.Sessions.Open(ann, farm.OpenRequest{WaitS: new(0.0)}, "")
	ft.Must(t, err)
	_, key, _ := strings.Cut(queued.CDPURL, "key=")
	_, link, _ := strings.Cut(node.Address.ArtifactURL(access.WithLinks(ann, "signer"), "art_1"), "link=")
	proofs := map[string]func() (access.Identity, error){
		"token": func() (access.Identity, error) { return node.Tokens.Authenticate(ann, token.Secret) },
		"key":   func() (access.Identity, error) { return node.Sessions.AuthenticateKey(ann, queued.ID, key) },
		"link":  func() (access.Identity, error) { return node.Tokens.AuthenticateLink(ann, "signer", "art_1", link) },
	}
	for name, prove := range proofs {
		if who, err := prove(); err != nil || who.TokenID != token.ID {
			t.Errorf("the %s gave %+v, %v", name, who, err)
		}
	}
	_, err = node.Tokens.AuthenticateLink(ann, "signer", "art_2", link)
	simtest.Refused(t, err, farm.CodeUnauthorized)

	revoked, err := node.Tokens.Revoke(t.Context(), token.ID, farm.RevokeRequest{EndWork: true})
	if err != nil || *revoked.Ended != (farm.EndedWork{Sessions: 1}) {
		t.Errorf("got %+v, %v", revoked.Ended, err)
	}
	for _, prove := range proofs {
		_, err := prove()
		simtest.Refused(t, err, farm.CodeUnauthorized)
	}
}

func TestTheActivityLogKeepsNoTargetButAnID(t *testing.T) {
	log := simtest.Idle(t).Activity
	log.Log(simtest.As(t, "ann"), "DELETE /v1/tokens/{id}", "slt_pastedSecret", farm.CodeAdminOnly)
	log.Log(t.Context(), "DELETE /v1/sessions/{id}", "ses_abcdefghijklmnop", "")
	list, err := log.List(t.Context(), farm.ActivityRequest{})
	ft.Must(t, err)
	var got []string
	for _, a := range list.Activity {
		got = append(got, a.Owner+":"+a.Target+":"+a.Error)
	}
	if want := []string{"admin:ses_abcdefghijklmnop:", "ann::admin_only"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
