package node

import (
	"context"
	"crypto/rand"
	"io"
	"slices"

	"github.com/spf13/pflag"

	"slowlane/farm/client"
	"slowlane/pool"
)

// Server is the command up, api or worker.
type Server struct {
	settings *Settings
	roles    roles
}

// Role is a part of a farm that a process runs.
type Role int

// The roles of a Server.
const (
	API Role = iota
	Worker
)

// NewServer returns a process that runs one role or both.
func NewServer(runs ...Role) *Server {
	withAPI, withWorker := slices.Contains(runs, API), slices.Contains(runs, Worker)
	s := DefaultSettings()
	if !withAPI || !withWorker { // The farm goes on without this process.
		s.drainTimeout, s.endLeases = defaultDrainTimeout, pool.EndNever
	}
	return &Server{s, roles{api: withAPI, worker: withWorker}}
}

// Flags defines the flags of its roles.
func (s *Server) Flags(f *pflag.FlagSet) {
	s.settings.commonFlags(f)
	if s.roles.api {
		s.settings.apiFlags(f)
	}
	if s.roles.worker {
		s.settings.workerFlags(f)
	}
}

// Run serves until ctx ends, and then drains. It tells out when it is up.
func (s *Server) Run(ctx context.Context, out io.Writer) error {
	n, err := start(ctx, s.settings, s.roles)
	if err != nil {
		return err
	}
	defer n.Close()
	n.announce(out)
	<-ctx.Done()
	n.log.Info("shutting down", "within", n.drainTimeout)
	n.drain()
	return nil
}

// Private is a farm for one command. It listens on loopback, and leaves nothing behind but saved logins.
type Private struct {
	// Warm is how many browsers it starts ahead.
	Warm int
	// LoginsDir is where it keeps saved logins, or "" for nowhere.
	LoginsDir string
	// MeasuresOnly says that nobody changes its sessions.
	MeasuresOnly bool

	settings *Settings
}

// NewPrivate returns one with the default settings.
func NewPrivate() *Private { return &Private{settings: DefaultSettings()} }

// Flags defines what a user may tell it.
func (p *Private) Flags(f *pflag.FlagSet) {
	p.settings.browser.Flags(f)
	p.settings.egress.flags(f)
}

// Start runs the farm until stop is called, and returns its client.
func (p *Private) Start(ctx context.Context) (c *client.Client, stop func(), err error) {
	s := p.settings
	if s.scratch, err = newScratch(ctx); err != nil {
		return nil, nil, err
	}
	s.dataDir, s.warm = s.scratch.dir, p.Warm
	s.listen, s.token, s.logLevel = "127.0.0.1:0", rand.Text(), "error"
	n, err := start(ctx, s, roles{api: true, worker: true, private: true, loginsDir: p.LoginsDir, measuresOnly: p.MeasuresOnly})
	if err != nil {
		s.scratch.remove()
		return nil, nil, err
	}
	c, err = client.New(n.url, s.token)
	return c, func() {
		n.Close()
		s.scratch.remove()
	}, err
}
