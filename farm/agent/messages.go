package agent

import (
	"encoding/json"

	"slowlane/emulation"
	"slowlane/emulation/egress"
	"slowlane/farm"
)

// CheckRequest asks for the status once its Seq is above After, or after WaitS.
type CheckRequest struct {
	After int64   `json:"after"`
	WaitS float64 `json:"wait_s"`
}

// Status is what an agent says of itself.
type Status struct {
	Protocol int `json:"protocol"`
	// Seq is 0 until Chrome is up, and grows whenever the rest changes.
	Seq               int64            `json:"seq"`
	Browser           string           `json:"browser,omitempty"`
	Sandbox           bool             `json:"sandbox"`
	NoGovernor        bool             `json:"no_governor,omitempty"`
	EndReason         string           `json:"end_reason,omitempty"`
	Failure           *farm.Error      `json:"failure,omitempty"`
	Emulation         emulation.Report `json:"emulation"`
	SpinningRenderers int              `json:"spinning_renderers,omitempty"`
}

// LeaseRequest hands a warm agent to a session.
type LeaseRequest struct {
	SessionID  string               `json:"session_id"`
	Conditions emulation.Conditions `json:"conditions"`
	Host       emulation.Host       `json:"host"`
	URL        string               `json:"url,omitempty"`
	State      json.RawMessage      `json:"state,omitempty"`
	TTLS       float64              `json:"ttl_s"`
	IdleS      float64              `json:"idle_s"`
	Video      bool                 `json:"video,omitempty"`
	Egress     Egress               `json:"egress"`
	Site       farm.Site            `json:"site,omitzero"`
	// Recording, if there is one, answers in every site's place. replay.Open reads it.
	Recording []json.RawMessage `json:"recording,omitempty"`
	// TunnelPorts are those of localhost that lead through Tunnel. The lease waits for that to be connected.
	TunnelPorts []int `json:"tunnel_ports,omitempty"`
}

// LeaseReply says that the lease is ready.
type LeaseReply struct {
	Status  Status `json:"status"`
	Warning string `json:"warning,omitempty"`
}

// ExtendRequest gives the lease's whole life, counted from ready.
type ExtendRequest struct {
	TTLS float64 `json:"ttl_s"`
}

// EndRequest ends a lease. It is answered when Chrome and its files are gone.
type EndRequest struct {
	Reason string `json:"reason"`
}

// EmulateReply answers an emulation.Change.
type EmulateReply struct {
	Report emulation.Report `json:"report"`
	Status Status           `json:"status"`
}

// CDPOptions describe a raw client.
type CDPOptions struct {
	// Owner ends the lease when this client leaves.
	Owner bool `json:"owner"`
	// TextOnly spares the client control frames, on which go-rod panics.
	TextOnly bool `json:"text_only"`
	// NoEmulation refuses the client's own throttles.
	NoEmulation bool `json:"no_emulation"`
}

// TuneRequest asks an agent for Host with the rate of the tier in Conditions.
type TuneRequest struct {
	Host       emulation.Host       `json:"host"`
	Conditions emulation.Conditions `json:"conditions"`
}

// LiveOptions describe a viewer.
type LiveOptions struct {
	// Steer lets its input through.
	Steer bool `json:"steer"`
}

// FilesRequest asks for a lease's files, waiting up to WaitS for the first.
type FilesRequest struct {
	WaitS float64 `json:"wait_s"`
}

// StateReply is the login state of a lease, as package savedstate writes it.
type StateReply struct {
	State    json.RawMessage `json:"state"`
	Warnings []string        `json:"warnings"`
}

// RunRequest asks a lease agent to measure one load, under the lease's conditions.
type RunRequest struct {
	URL    string `json:"url,omitempty" doc:"Empty for the tab's current page"`
	TabID  int    `json:"tab_id,omitempty"`
	Engine string `json:"engine,omitempty" enum:"native,lighthouse"`
	Cache  string `json:"cache,omitempty" enum:"cold,warm"`
	// Site is added to the session's.
	farm.Site
	Expect    *farm.Expect `json:"expect,omitempty"`
	Steps     []farm.Step  `json:"steps,omitempty"`
	TimeoutS  int          `json:"timeout_s,omitempty"`
	OwnLease  bool         `json:"own_lease,omitempty" doc:"The lease serves this run and nothing else"`
	Record    bool         `json:"record,omitempty" doc:"Keep what the sites answer, for TakeRecording"`
	Artifacts bool         `json:"artifacts,omitempty" doc:"Keep the run's files"`
	Filmstrip bool         `json:"filmstrip,omitempty" doc:"With artifacts: keep each change of the screen too"`
	Video     bool         `json:"video,omitempty" doc:"With artifacts: keep a video too"`
}

// SweepRunRequest asks a lease agent for a lean run: one that looks for unused code and slow functions only with Profile.
type SweepRunRequest struct {
	RunRequest
	Filmstrip bool `json:"filmstrip,omitempty"`
	Hold      bool `json:"hold,omitempty"`
	Profile   bool `json:"profile,omitempty"`
	Look      bool `json:"look,omitempty"`
}

// Egress binds a lease. The zero value allows public addresses only.
type Egress struct {
	egress.Policy
	// LocalFiles lets raw CDP clients name files outside their lease's directory.
	LocalFiles bool `json:"local_files,omitempty"`
	// SiteCA has the certificate authorities that the farm trusts beside Chrome's, as PEM.
	SiteCA string `json:"site_ca,omitempty"`
}
