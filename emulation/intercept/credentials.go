package intercept

import (
	"net/http"
	"strings"
	"sync"

	"github.com/icholy/digest"

	"slowlane/farm"
)

// signer gives the requests to one origin the headers and the password that are for it.
type signer struct {
	next   http.RoundTripper
	origin origin
	plan   func() *plan

	mu        sync.Mutex
	challenge *digest.Challenge // the last, if the site asks for Digest
	uses      int               // of it
}

func (s *signer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	var auth *farm.Auth
	for _, site := range s.plan().sites {
		if !site.HasCredentials() || !site.covers(s.origin) {
			continue
		}
		addHeaders(r.Header, site.Headers)
		if site.Auth != nil {
			auth = site.Auth
		}
	}
	if auth == nil || r.Header.Get("Authorization") != "" { // such as the page's own token for its API
		return s.next.RoundTrip(r)
	}
	resp, err := s.next.RoundTrip(s.signed(r, auth))
	if err != nil || resp.StatusCode != http.StatusUnauthorized {
		return resp, err
	}
	challenge, err := digest.FindChallenge(resp.Header)
	if err != nil {
		return resp, nil //nolint:nilerr // the password is wrong, which the page is to see
	}
	s.mu.Lock()
	s.challenge, s.uses = challenge, 0
	s.mu.Unlock()
	if r.Body != nil && r.Body != http.NoBody { // It has been used up.
		return resp, nil
	}
	_ = resp.Body.Close()
	return s.next.RoundTrip(s.signed(r, auth))
}

// signed does not wait to be asked for the password, as a browser does not once it is logged in.
func (s *signer) signed(r *http.Request, auth *farm.Auth) *http.Request {
	r = r.Clone(r.Context())
	r.SetBasicAuth(auth.Username, auth.Password)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.challenge != nil {
		s.uses++
		options := digest.Options{Method: r.Method, URI: r.URL.RequestURI(), Count: s.uses, Username: auth.Username, Password: auth.Password}
		if answer, err := digest.Digest(s.challenge, options); err == nil {
			r.Header.Set("Authorization", answer.String())
		}
	}
	return r
}

// addHeaders lets extra headers replace a request's own, except that cookies add up.
func addHeaders(own http.Header, extra map[string]string) {
	for name, value := range extra {
		if cookies := own.Get(name); cookies != "" && strings.EqualFold(name, "cookie") {
			value += "; " + cookies
		}
		own.Set(name, value)
	}
}
