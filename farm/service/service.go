// Package service puts the use cases of one process together. REST, MCP and the worker are thin skins over a Farm.
package service

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/artifact"
	"slowlane/farm/audit"
	"slowlane/farm/drive"
	"slowlane/farm/experiment/lab"
	"slowlane/farm/files"
	"slowlane/farm/job"
	"slowlane/farm/logins"
	"slowlane/farm/monitor/watch"
	"slowlane/farm/readiness"
	"slowlane/farm/recordings"
	"slowlane/farm/session"
	"slowlane/farm/sweep/runner"
	"slowlane/farm/tunnels"
	"slowlane/internal/wait"
)

// Defaults of Config.
const (
	DefaultQueueLimit   = 1000
	DefaultQueueTimeout = 10 * time.Minute
)

// Config is what a Farm works with. Only Store is required.
type Config struct {
	Store Store
	// Artifacts keeps files. On a worker it sends them through the API.
	Artifacts artifact.Store
	// States keeps saved states, if not Store.
	States logins.Store
	// SecretKey encrypts saved states.
	SecretKey string
	// SealKeys encrypt the secrets of queued work. SecretKey is the default.
	SealKeys []string
	// RetentionNote is empty, or says how soon records are lost on a farm that keeps them in memory.
	RetentionNote string
	// CannotKeep, if set, refuses what is promised to last: tokens, saved states and monitors.
	CannotKeep error
	// PublicURL is where clients reach the farm. By default each reply uses the
	// address that its request came to.
	PublicURL string
	// Egress binds pages, and what the farm fetches for a user.
	Egress       access.Egress
	MaxCPURate   float64
	MaxTTL       time.Duration
	QueueLimit   int
	QueueTimeout time.Duration
	Logger       *slog.Logger
}

// Store holds all of the farm's state. Each package declares the part that it uses. When the store cannot be
// reached, its methods fail with the code redis_unavailable.
type Store interface {
	session.Store
	job.Store
	audit.Index
	audit.RunCounter
	runner.Store
	watch.Store
	drive.PriorStore
	logins.Store
	tunnels.Store
	files.QuotaStore
	access.TokenStore
	access.ActivityStore
	readiness.Store
	Signals
}

// Signals wake those who watch an id, in every process.
type Signals interface {
	Signal(ctx context.Context, id string) error
	wait.Watcher
}

// Farm is the use cases. It keeps no state between calls that another replica would need.
type Farm struct {
	Sessions  *session.Manager
	Drive     *drive.Controls
	Jobs      *job.Manager
	Audits    *audit.Auditor
	Sweeps    *runner.Sweeper
	Recorder  *audit.Recorder
	Lab       *lab.Lab
	Monitors  *watch.Watcher
	Files     *files.Manager
	Logins    *logins.Vault
	Tunnels   *tunnels.Registry
	Tokens    *access.Tokens
	Activity  *access.ActivityLog
	Readiness *readiness.Probe

	Address    access.Address
	Signals    Signals
	Background *wait.Background
	Logger     *slog.Logger
}

func (c Config) withDefaults() Config {
	c.MaxCPURate = cmp.Or(c.MaxCPURate, emulation.DefaultMaxCPURate)
	c.MaxTTL = cmp.Or(c.MaxTTL, farm.DefaultMaxTTL)
	c.QueueLimit = cmp.Or(c.QueueLimit, DefaultQueueLimit)
	c.QueueTimeout = cmp.Or(c.QueueTimeout, DefaultQueueTimeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.States = cmp.Or[logins.Store](c.States, c.Store)
	if c.SealKeys == nil && c.SecretKey != "" {
		c.SealKeys = []string{c.SecretKey}
	}
	return c
}

// New returns a Farm, which the caller closes. Each part is made after those that it uses.
func New(c Config) *Farm {
	c = c.withDefaults()
	log, background := c.Logger, wait.NewBackground()
	address := access.Address(strings.TrimSuffix(c.PublicURL, "/"))
	f := &Farm{Address: address, Signals: c.Store, Background: background, Logger: log}

	f.Readiness = &readiness.Probe{Store: c.Store, Background: background}
	f.Activity = &access.ActivityLog{Store: c.Store, Logger: log}
	f.Tokens = &access.Tokens{Store: c.Store, QueueLimit: c.QueueLimit, MaxTTL: c.MaxTTL, CannotKeep: c.CannotKeep, EndWork: f.endWork}
	f.Jobs = &job.Manager{Store: c.Store, SealKeys: c.SealKeys, QueueLimit: c.QueueLimit, Background: background, Logger: log}
	f.Files = &files.Manager{Store: files.WithQuotas(c.Artifacts, c.Store, log), Address: address, Background: background, Logger: log}
	f.Logins = &logins.Vault{Store: c.States, Jobs: f.Jobs, SecretKey: c.SecretKey, RetentionNote: c.RetentionNote, CannotKeep: c.CannotKeep}
	f.Tunnels = &tunnels.Registry{Store: c.Store, HasEnded: func(ctx context.Context, id string) bool { return f.Sessions.HasEnded(ctx, id) }}
	vault := &recordings.Vault{Files: f.Files, SealKeys: c.SealKeys}
	f.Sessions = &session.Manager{
		Limits: session.Limits{MaxCPURate: c.MaxCPURate, MaxTTL: c.MaxTTL, QueueLimit: c.QueueLimit, QueueTimeout: c.QueueTimeout},
		Store:  c.Store, SealKeys: c.SealKeys, Address: address, Egress: c.Egress,
		Tokens: f.Tokens, Logins: f.Logins, Recordings: vault, Tunnels: f.Tunnels, Files: f.Files, Readiness: f.Readiness, Background: background, Logger: log,
	}
	f.Drive = &drive.Controls{Sessions: f.Sessions, Jobs: f.Jobs, Files: f.Files, Logins: f.Logins, Priors: c.Store, Logger: log}

	runs := &audit.Runner{Sessions: f.Sessions, Files: f.Files, Counter: c.Store, Logger: log}
	f.Audits = &audit.Auditor{Runner: runs, Sessions: f.Sessions, Jobs: f.Jobs, Files: f.Files, Index: c.Store, RetentionNote: c.RetentionNote, Logger: log}
	f.Sweeps = &runner.Sweeper{
		Store: c.Store, Runner: runs, Sessions: f.Sessions, Files: f.Files, Logins: f.Logins, Readiness: f.Readiness,
		SealKeys: c.SealKeys, Address: address, Egress: c.Egress, RetentionNote: c.RetentionNote, Logger: log,
	}
	f.Recorder = &audit.Recorder{Audits: f.Audits, Vault: vault}
	f.Lab = &lab.Lab{Jobs: f.Jobs, Recorder: f.Recorder, Sweeps: f.Sweeps, Files: f.Files, Logger: log}
	f.Monitors = &watch.Watcher{
		Store: c.Store, Sweeps: f.Sweeps, Tokens: f.Tokens, SealKeys: c.SealKeys, Address: address, Egress: c.Egress, CannotKeep: c.CannotKeep, Logger: log,
	}
	f.Tokens.Revoked = f.Monitors.StopThoseOf
	return f
}

// Close cancels the background work and waits for it.
func (f *Farm) Close() { f.Background.Close() }

// RunJob takes a durable job and runs it, unless it is finished or in other hands. It knows every kind.
func (f *Farm) RunJob(ctx context.Context, id string) error {
	return f.Jobs.Run(ctx, id, map[string]job.Func{audit.JobKind: f.Audits.Work, audit.RecordKind: f.Recorder.Work, lab.JobKind: f.Lab.Work})
}

// endWork ends what a revoked token began. What its owner's other tokens began goes on.
func (f *Farm) endWork(ctx context.Context, t farm.Token) (ended farm.EndedWork, err error) {
	if ended.Sweeps, err = f.Sweeps.EndBegunBy(ctx, t); err != nil {
		return ended, err
	}
	if ended.Audits, err = f.Audits.EndBegunBy(ctx, t); err != nil {
		return ended, err
	}
	if ended.Others, err = f.Jobs.EndBegunBy(ctx, t); err != nil {
		return ended, err
	}
	ended.Sessions, err = f.Sessions.EndBegunBy(ctx, t)
	return ended, err
}
