package farm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"slowlane/emulation"
)

const (
	// AgentProtocol changes when an older lease agent would misread or ignore
	// part of a lease. A worker gives sessions to agents of this version only.
	// Version 1 ignores the egress policy. Version 2 ignores expect, and takes cdp for the default CPU engine.
	AgentProtocol = 3
	// OldestAgentProtocol is the oldest agent whose lease, begun before an upgrade, is still served.
	OldestAgentProtocol = 1
)

// The lease agent's own calls. Each is a POST of JSON.
const (
	AgentCheck     = "/check"
	AgentCalibrate = "/calibrate"
	AgentTune      = "/tune"
	AgentLease     = "/lease"
	AgentExtend    = "/extend"
	AgentEnd       = "/end"
	AgentEnding    = "/ending" // answers why the lease is ending, or ""
	AgentEmulation = "/emulation"
	AgentEmulate   = "/emulate"
	// AgentCDP is a WebSocket, and takes AgentCDPOptions as its query.
	AgentCDP = "/cdp"
)

// MaxAgentMessage bounds a call to an agent, and its reply.
const MaxAgentMessage = 96 << 20

// AgentCheckRequest asks for the status once its Seq is above After, or after WaitS.
type AgentCheckRequest struct {
	After int64   `json:"after"`
	WaitS float64 `json:"wait_s"`
}

// AgentStatus is what an agent says of itself.
type AgentStatus struct {
	Protocol int `json:"protocol"`
	// Seq is 0 until Chrome is up, and grows whenever the rest changes.
	Seq               int64            `json:"seq"`
	Browser           string           `json:"browser,omitempty"`
	Sandbox           bool             `json:"sandbox"`
	NoGovernor        bool             `json:"no_governor,omitempty"`
	EndReason         string           `json:"end_reason,omitempty"`
	Failure           *Error           `json:"failure,omitempty"`
	Emulation         emulation.Report `json:"emulation"`
	SpinningRenderers int              `json:"spinning_renderers,omitempty"`
}

// AgentLeaseRequest hands a warm agent to a session.
type AgentLeaseRequest struct {
	SessionID  string               `json:"session_id"`
	Conditions emulation.Conditions `json:"conditions"`
	Host       emulation.Host       `json:"host"`
	URL        string               `json:"url,omitempty"`
	State      json.RawMessage      `json:"state,omitempty"`
	TTLS       float64              `json:"ttl_s"`
	IdleS      float64              `json:"idle_s"`
	Egress     Egress               `json:"egress"`
}

// AgentLeaseReply says that the lease is ready.
type AgentLeaseReply struct {
	Status  AgentStatus `json:"status"`
	Warning string      `json:"warning,omitempty"`
}

// AgentExtendRequest gives the lease's whole life, counted from ready.
type AgentExtendRequest struct {
	TTLS float64 `json:"ttl_s"`
}

// AgentEndRequest ends a lease. It is answered when Chrome and its files are gone.
type AgentEndRequest struct {
	Reason string `json:"reason"`
}

// AgentEmulateReply answers an emulation.Change.
type AgentEmulateReply struct {
	Report emulation.Report `json:"report"`
	Status AgentStatus      `json:"status"`
}

// AgentCDPOptions describe a raw client.
type AgentCDPOptions struct {
	// Owner ends the lease when this client leaves.
	Owner bool `json:"owner"`
	// TextOnly spares the client control frames, on which go-rod panics.
	TextOnly bool `json:"text_only"`
	// NoEmulation refuses the client's own throttles.
	NoEmulation bool `json:"no_emulation"`
}

// AgentRef is how to reach one lease agent.
type AgentRef struct {
	ID     string `json:"id"`
	Addr   string `json:"addr"`
	Secret string `json:"secret"`
	// Protocol is the agent's. It is 0 until that is known, and in records from before version 2.
	Protocol int `json:"protocol,omitempty"`
	// NodeIndex is the benchmark index of its node in a cluster. Elsewhere the worker's holds.
	NodeIndex float64 `json:"node_index,omitempty"`
}

// ErrAgentUnreachable wraps a call that got no answer from its agent.
var ErrAgentUnreachable = errors.New("the lease agent does not answer")

// agentClient ignores HTTP_PROXY: agents are always near.
var agentClient = &http.Client{Transport: &http.Transport{
	DialContext:     (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
	IdleConnTimeout: 30 * time.Second, MaxIdleConns: 256, DisableCompression: true,
}}

// Do sends a request to the agent. A refusal comes back as *Error; otherwise
// the caller closes the body.
func (a AgentRef) Do(ctx context.Context, method, path string, header http.Header, body io.Reader) (*http.Response, error) {
	// An agent of any version can be watched and ended.
	if p := max(a.Protocol, 1); (p < OldestAgentProtocol || p > AgentProtocol) && path != AgentCheck && path != AgentEnd {
		return nil, Errorf(http.StatusServiceUnavailable, "agent_incompatible",
			"this session's lease agent speaks protocol %d, and this server (%s) %d to %d", p, Version, OldestAgentProtocol, AgentProtocol).
			WithHint("Run one release on the API, the workers and the browser image, and open a new session.")
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://"+a.Addr+path, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		req.Header = header
	}
	req.Header.Set("Authorization", "Bearer "+a.Secret)
	resp, err := agentClient.Do(req)
	if err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err
		}
		return nil, fmt.Errorf("%w: %w", ErrAgentUnreachable, err)
	}
	if resp.StatusCode < http.StatusBadRequest {
		return resp, nil
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusUnauthorized {
		return nil, fmt.Errorf("%w: another has its address", ErrAgentUnreachable)
	}
	return nil, ReadError(resp)
}

// ReadError reads the Error in a response that failed.
func ReadError(resp *http.Response) *Error {
	data, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	e := &Error{Status: resp.StatusCode}
	if json.Unmarshal(data, e) != nil || e.Code == "" {
		hint := "Check that the address is Slowlane's, and of the same version."
		if bytes.Contains(data, []byte("HTTP request to an HTTPS server")) {
			hint = "Write the address with https://."
		}
		return Errorf(resp.StatusCode, "unexpected_reply", "the answer was %s: %.200q", resp.Status, data).WithHint("%s", hint)
	}
	return e
}

// Call posts in to the agent and decodes its reply into out, unless that is nil.
func (a AgentRef) Call(ctx context.Context, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	resp, err := a.Do(ctx, http.MethodPost, path, nil, bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, MaxAgentMessage))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrAgentUnreachable, err)
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(data, out)
}

// Call is AgentRef.Call on a ready session's agent.
func (s *Service) Call(ctx context.Context, sessionID, path string, in, out any) error {
	r, err := s.Ready(ctx, sessionID)
	if err != nil {
		return err
	}
	return s.Explain(ctx, r, r.Agent.Call(ctx, path, in, out))
}

// Explain turns the silence of r's agent into the reason for it. Other errors pass.
func (s *Service) Explain(ctx context.Context, r *Record, err error) error {
	if !errors.Is(err, ErrAgentUnreachable) {
		return err
	}
	// The lease has most likely just ended, and its record is about to say why.
	now, readErr := await(ctx, s, r.ID, 3*time.Second, func() (*Record, bool, error) {
		now, err := s.record(ctx, r.ID)
		return now, err == nil && now.State == StateEnded, err
	})
	if readErr == nil && now.State == StateEnded {
		return now.usable()
	}
	s.Logger.Warn("a lease agent does not answer", "session", r.ID, "error", err)
	return Errorf(http.StatusBadGateway, "lease_unreachable", "the browser of session %s does not answer", r.ID).
		WithHint("Try again, or open a new session.")
}

// AgentTuneRequest asks an agent for Host with the rate of the tier in Conditions.
type AgentTuneRequest struct {
	Host       emulation.Host       `json:"host"`
	Conditions emulation.Conditions `json:"conditions"`
}
