package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
)

var errUnauthorized = farm.Errorf(http.StatusUnauthorized, "unauthorized", "the token or key is missing or wrong").
	WithHint("Send the farm's token as Authorization: Bearer TOKEN, or as ?token= on /chromium. A cdp_url carries its own key.")

// authorized runs before every route, so that none can forget it.
func (s *Server) authorized(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if s.ruleOf(c).access == byAnyone {
			return next(c)
		}
		r := c.Request()
		if s.token == "" {
			if err := s.checkLocal(r); err != nil {
				return err
			}
		}
		allowed := s.token == "" || s.hasToken(c)
		if c.Path() == sessionSocketPath && (s.token == "" || !allowed) {
			var err error
			if allowed, err = s.farm.HasKey(r.Context(), c.Param("id"), c.QueryParam("key")); err != nil {
				return err
			}
		}
		if !allowed {
			return errUnauthorized
		}
		return next(c)
	}
}

func (s *Server) hasToken(c echo.Context) bool {
	scheme, token, _ := strings.Cut(c.Request().Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	if token == "" && takesQueryToken(c.Path()) {
		token = c.QueryParam("token")
	}
	got, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(s.token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// checkLocal keeps web pages away from a farm with no token. A page reaches
// loopback through a name that it rebinds, or from its own origin.
func (s *Server) checkLocal(r *http.Request) error {
	refuse := func(what, value string) error {
		return farm.Errorf(http.StatusForbidden, "forbidden_origin", "a farm with no token does not serve the %s %.200q", what, value).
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
