package api

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
	"slowlane/farm/access"
)

// keyHeader carries a session's key. Clients that can give only a URL use ?key=.
const keyHeader = "Slowlane-Key"

var errAdminOnly = farm.Errorf(http.StatusForbidden, farm.CodeAdminOnly, "only the admin may call this").WithHint("Send the farm's --token.")

// authorized runs before every route, so that none can forget it. The handler's
// context holds the caller, and ends when the caller's token does.
func (s *Server) authorized(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		rule := s.ruleOf(c)
		if rule.access == byAnyone {
			return next(c)
		}
		r := c.Request()
		c.Response().Header().Set("Cache-Control", "no-store") // Caches know to leave Authorization alone, but not a key.
		if s.token == "" {
			if err := s.checkLocal(r); err != nil {
				return err
			}
		}
		peer, _, _ := net.SplitHostPort(r.RemoteAddr)
		who, refusal := s.identify(c, rule.access)
		if err := s.limitGuesses(c, peer, who, refusal); err != nil {
			return err
		}
		if refusal != nil && (who.TokenID == "" || !s.refusals.isNews(who.TokenID)) {
			return refusal // Strangers write nothing to the activity log.
		}
		if err := s.spend(c, who.Caller); err != nil {
			return cmp.Or(refusal, err)
		}
		c.SetRequest(r.WithContext(access.WithPeer(access.WithCaller(r.Context(), who.Caller), peer)))
		c.Set("identity", who)
		return s.supervise(c, who, rule, func(c echo.Context) error {
			switch {
			case refusal != nil:
				return refusal
			case rule.access == byAdmin && !who.Admin():
				return errAdminOnly
			case rule.access < byViewKey && who.ViewOnly:
				return access.ErrViewOnly
			}
			leave, err := s.loads.enter(c, who.Caller)
			if err != nil {
				return err
			}
			defer leave()
			return next(c)
		})
	}
}

// limitGuesses holds an address to its rate of wrong tokens and keys.
func (s *Server) limitGuesses(c echo.Context, peer string, who access.Identity, refusal error) (err error) {
	ctx := c.Request().Context()
	switch {
	case farm.HasCode(refusal, farm.CodeUnauthorized) && who.TokenID == "":
		return s.guesses.wrong(ctx, peer)
	case refusal != nil:
		return nil //nolint:nilerr // any other refusal is no guess, and the caller gives it
	case s.token != "" && who.Admin() && bearerToken(c) == s.token:
		err = s.guesses.right(ctx, peer)
	}
	if err == nil {
		welcome(ctx)
	}
	return err
}

// spend counts one call against who's rate.
func (s *Server) spend(c echo.Context, who access.Caller) error {
	wait, err := s.farm.Tokens.Spend(c.Request().Context(), who)
	if wait > 0 {
		c.Response().Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	}
	return err
}

// identify finds out who calls. A right key wins over a token, so that a link
// which was shared works in a client that sends a token of its own.
func (s *Server) identify(c echo.Context, allowed audience) (access.Identity, error) {
	ctx, token := c.Request().Context(), bearerToken(c)
	if link := c.QueryParam("link"); link != "" && s.token != "" && c.Request().Method == http.MethodGet && c.Path() == artifactsPath+"/:id" {
		return s.farm.Tokens.AuthenticateLink(ctx, s.token, c.Param("id"), link)
	}
	if allowed >= bySessionKey {
		if session, key := takeKey(c); key != "" || c.Path() == sessionSocketPath {
			who, err := s.farm.Sessions.AuthenticateKey(ctx, session, key)
			if err == nil || token == "" || s.token == "" && farm.TokenIDOf(token) == "" {
				return who, err
			}
		}
	}
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(s.token))
	if subtle.ConstantTimeCompare(got[:], want[:]) == 1 || s.token == "" && farm.TokenIDOf(token) == "" {
		return access.Identity{}, nil
	}
	return s.farm.Tokens.Authenticate(ctx, token)
}

func bearerToken(c echo.Context) string {
	scheme, token, _ := strings.Cut(c.Request().Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	if token == "" && takesQueryToken(c.Path()) {
		token = c.QueryParam("token")
	}
	return strings.TrimSpace(token)
}

// takeKey returns a request's key and the session that it is for: the one in the
// path, or else ?session_id=. It takes both out of the query, where they are no fields.
func takeKey(c echo.Context) (session, key string) {
	query := c.QueryParams()
	names := []string{"key"}
	if key = c.Request().Header.Get(keyHeader); key == "" {
		key = query.Get("key")
	}
	session = c.Param("id")
	if !strings.HasPrefix(c.Path(), "/v1/sessions/:id") && c.Path() != sessionSocketPath {
		session, names = query.Get("session_id"), append(names, "session_id")
	}
	if slices.ContainsFunc(names, query.Has) {
		for _, name := range names {
			query.Del(name)
		}
		c.Request().URL.RawQuery = query.Encode()
	}
	return session, key
}

// checkLocal keeps web pages away from a farm with no token. A page reaches
// loopback through a name that it rebinds, or from its own origin.
func (s *Server) checkLocal(r *http.Request) error {
	refuse := func(what, value string) error {
		return farm.Errorf(http.StatusForbidden, farm.CodeForbiddenOrigin, "a farm with no token does not serve the %s %.200q", what, value).
			WithHint("Call it at localhost, or start it with --token.")
	}
	if !IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return refuse("Host", r.Host)
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || u.Host != r.Host {
			return refuse("Origin", origin)
		}
	}
	if site := r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		return refuse("Sec-Fetch-Site", site)
	}
	return nil
}

// IsLoopback reports whether a host name or address means this machine alone.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
