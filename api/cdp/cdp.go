// Package cdp connects raw CDP clients to their lease agents. After the two
// WebSocket handshakes it copies bytes and parses nothing.
package cdp

import (
	"context"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/farm/service"
	"slowlane/farm/session"
)

// leaseQuery is the query of a URL that leases on connect.
type leaseQuery struct {
	farm.OpenRequest
	// The names that browserless uses.
	Token      string   `json:"token"`
	Timeout    *float64 `json:"timeout" doc:"The session's life in milliseconds"`
	TrackingID string   `json:"trackingId"`
}

func parseQuery(s *service.Farm, r *http.Request) (farm.OpenRequest, error) {
	var q leaseQuery
	if err := access.CallerOf(r.Context()).CheckCDP(); err != nil {
		return q.OpenRequest, err
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return q.OpenRequest, farm.Invalid("the URL's query cannot be read: %v", err).WithHint("Percent-encode its values.")
	}
	if err := farm.DecodeQuery(query, &q); err != nil {
		return q.OpenRequest, err
	}
	if q.Timeout != nil && q.TTLS == nil {
		if most := float64(s.Sessions.LongestTTL(r.Context()).Milliseconds()); *q.Timeout < 1000 || *q.Timeout > most {
			return q.OpenRequest, farm.Invalid("timeout must be from 1000 to %.0f, not %g", most, *q.Timeout).
				WithHint("It is the session's life in milliseconds. The farm's --max-ttl, or the token's, sets the ceiling.")
		}
		q.TTLS = new(*q.Timeout / 1000)
	}
	if q.TrackingID != "" {
		if q.Labels == nil {
			q.Labels = map[string]string{}
		}
		q.Labels["tracking_id"] = q.TrackingID
	}
	return q.OpenRequest, nil
}

// Discover answers /json/version with the URL that leases on connect. It
// passes the query on, and leases nothing.
func Discover(s *service.Farm, r *http.Request) (map[string]string, error) {
	req, err := parseQuery(s, r)
	if err != nil {
		return nil, err
	}
	if _, err := s.Sessions.CheckConditions(req.Conditions); err != nil {
		return nil, err
	}
	if err := access.CallerOf(r.Context()).CheckConditions(req.Conditions); err != nil {
		return nil, err
	}
	ledger, err := s.Sessions.Ledger(r.Context())
	if err != nil {
		return nil, err
	}
	version := map[string]string{"Browser": "Chrome", "Protocol-Version": "1.3", "webSocketDebuggerUrl": s.Address.SocketURL(r.Context()) + "/chromium"}
	for _, w := range ledger.Workers {
		if w.Browser != "" {
			version["Browser"] = w.Browser
		}
	}
	if r.URL.RawQuery != "" {
		version["webSocketDebuggerUrl"] += "?" + r.URL.RawQuery
	}
	return version, nil
}

// Lease opens a session for one connection, and ends it when that closes. It
// tells opened the session's id.
func Lease(s *service.Farm, w http.ResponseWriter, r *http.Request, opened func(id string)) error {
	req, err := parseQuery(s, r)
	if err != nil {
		return err
	}
	if err := checkUpgrade(r); err != nil {
		return err
	}
	ctx := r.Context()
	if req.WaitS != nil && *req.WaitS >= 0 { // Lease refuses the rest.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, max(time.Second, farm.Seconds(min(*req.WaitS, farm.MaxWait.Seconds()))),
			farm.Errorf(http.StatusTooManyRequests, farm.CodeQueueTimeout, "no browser was ready within wait_s").WithHint("Try again, or leave wait_s out."))
		defer cancel()
	}
	record, err := s.Sessions.Lease(ctx, req)
	if err != nil {
		return err
	}
	defer s.Sessions.Disconnected(r.Context(), record)
	opened(record.ID)
	return splice(s, w, r, record, true)
}

// Connect joins a client to a session that exists, waiting for it if it is queued.
// With own=true in the query, the session ends when the client leaves.
func Connect(s *service.Farm, w http.ResponseWriter, r *http.Request, id string) error {
	if err := access.CallerOf(r.Context()).CheckCDP(); err != nil {
		return err
	}
	own := r.URL.Query().Get("own") == "true"
	record, err := s.Sessions.AwaitReady(r.Context(), id)
	if err != nil {
		if own && r.Context().Err() != nil {
			_, _ = s.Sessions.End(r.Context(), id, farm.EndDisconnected) // nobody is left to hear of a failure
		}
		return err
	}
	if err := checkUpgrade(r); err != nil {
		return err
	}
	if own {
		defer s.Sessions.Disconnected(r.Context(), record)
	}
	return splice(s, w, r, record, own)
}

func checkUpgrade(r *http.Request) error {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") || r.Header.Get("Sec-WebSocket-Key") == "" {
		return farm.Errorf(http.StatusUpgradeRequired, farm.CodeUpgradeRequired, "this address is a WebSocket").
			WithHint("Give it to a CDP client, such as puppeteer.connect or chromium.connectOverCDP.")
	}
	return nil
}

func splice(s *service.Farm, w http.ResponseWriter, r *http.Request, record *session.Record, owner bool) error {
	// go-rod is the client whose key is invalid, and the one that cannot take control frames.
	key := r.Header.Get("Sec-WebSocket-Key")
	decoded, _ := base64.StdEncoding.DecodeString(key)
	options := agent.CDPOptions{Owner: owner, TextOnly: len(decoded) != 16, NoEmulation: access.CallerOf(r.Context()).NoEmulation}
	resp, err := agent.CDP.Dial(r.Context(), record.Agent, options, base64.StdEncoding.EncodeToString([]byte(rand.Text()[:16])))
	if err != nil {
		return s.Sessions.Explain(r.Context(), record, err)
	}
	defer resp.Body.Close()
	s.Sessions.WatchFiles(r.Context(), record)
	accept := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11")) // RFC 6455
	return Relay(w, r, resp, "Sec-WebSocket-Accept: "+base64.StdEncoding.EncodeToString(accept[:]), "Slowlane-Session: "+record.ID)
}
