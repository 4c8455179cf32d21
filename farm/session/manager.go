// Package session holds the record of a session, all of its transitions, and the use cases that open, list,
// extend and end one. Manager is for callers, and Custody for the worker that a session is placed on.
package session

import (
	"log/slog"
	"time"

	"slowlane/farm/access"
	"slowlane/farm/files"
	"slowlane/farm/logins"
	"slowlane/farm/readiness"
	"slowlane/farm/recordings"
	"slowlane/farm/seal"
	"slowlane/farm/tunnels"
	"slowlane/internal/wait"
)

// Limits are a farm's ceilings on sessions.
type Limits struct {
	MaxCPURate   float64
	MaxTTL       time.Duration
	QueueLimit   int
	QueueTimeout time.Duration
}

// Manager keeps no state between calls that another replica would need.
type Manager struct {
	Limits
	Store Store
	// SealKeys seal what a session asks of its site, and a first URL that holds a secret.
	SealKeys seal.Keys
	Address  access.Address
	Egress   access.Egress

	Tokens     *access.Tokens
	Logins     *logins.Vault
	Recordings *recordings.Vault
	Tunnels    *tunnels.Registry
	Files      *files.Manager
	Readiness  *readiness.Probe
	Background *wait.Background
	Logger     *slog.Logger
}
