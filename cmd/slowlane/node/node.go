// Package node is the wiring of one process: its settings, its store, its own ports, TLS, and how it stops.
package node

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"slowlane/api"
	"slowlane/farm"
	"slowlane/farm/artifact/s3"
	"slowlane/farm/service"
	"slowlane/pool"
	"slowlane/queue"
)

// roles says which parts of a farm a process runs.
type roles struct {
	api, worker bool
	// private is a farm for one command, which starts browsers on demand. It keeps nothing, except
	// saved logins in loginsDir.
	private   bool
	loginsDir string
	// measuresOnly is a private farm whose sessions nobody changes.
	measuresOnly bool
}

// Node is the running parts of one process.
type Node struct {
	*Settings
	roles
	log     *slog.Logger
	url     string
	redisIs string
	store   *queue.Store
	service *service.Farm
	pool    *pool.Worker
	closers []func()
	keeping

	redisURL   string     // that of a private Redis too
	listening  []net.Addr // all of this process's ports, which no page may reach
	metricsURL string
	calls      atomic.Int64 // requests and sockets that the API is serving
}

// Close stops the parts in the reverse order of their start.
func (n *Node) Close() {
	for _, f := range slices.Backward(n.closers) {
		f()
	}
}

func (n *Node) onClose(f func()) { n.closers = append(n.closers, f) }

func start(ctx context.Context, s *Settings, r roles) (_ *Node, err error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	n := &Node{Settings: s, roles: r, log: s.logger()}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	var listener, metrics net.Listener
	if r.api {
		if listener, err = n.listenAt(s.listen, "--listen"); err != nil {
			return nil, err
		}
		var scheme string
		if listener, scheme, err = s.tls.secure(listener, n.log); err != nil {
			return nil, err
		}
		n.url = scheme + "://" + reachable(listener.Addr().(*net.TCPAddr))
	}
	if _, err := s.tls.trust(); err != nil {
		return nil, err
	}
	if s.metricsListen != "" {
		if metrics, err = n.listenAt(s.metricsListen, "--metrics-listen"); err != nil {
			return nil, err
		}
		n.metricsURL = "http://" + reachable(metrics.Addr().(*net.TCPAddr))
	}
	if err := n.openStore(ctx); err != nil {
		return nil, err
	}
	if err := n.openService(ctx); err != nil {
		return nil, err
	}
	if r.api {
		n.serve(listener, n.counted(api.New(api.Config{Service: n.service, Token: n.token})))
		n.service.Background.Go(ctx, n.service.Sessions.ReapUnwatched)
	}
	if r.api && !n.private {
		stop, err := n.service.Monitors.Serve()
		if err != nil {
			return nil, err
		}
		n.onClose(stop)
	}
	var started atomic.Bool
	if metrics != nil {
		n.serve(metrics, api.Monitoring(n.service, started.Load))
	}
	if s.ownRedis() {
		// Nobody else will serve these records, so those who wait get their answer now.
		n.onClose(func() { n.service.Sessions.EndAll(ctx, farm.EndShutdown) })
	}
	if r.worker {
		err = n.startWorker(ctx)
	}
	started.Store(err == nil)
	return n, err
}

func (n *Node) listenAt(address, flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, farm.Errorf(http.StatusServiceUnavailable, farm.CodeListenFailed, "%v", err).WithHint("Stop what uses that address, or choose another with %s.", flag)
	}
	n.onClose(func() { _ = listener.Close() })
	n.listening = append(n.listening, listener.Addr())
	return listener, nil
}

func reachable(addr *net.TCPAddr) string {
	if addr.IP.IsUnspecified() {
		return (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: addr.Port}).String()
	}
	return addr.String()
}

func (n *Node) openService(ctx context.Context) error {
	artifacts, err := n.openArtifacts(ctx)
	if err != nil {
		return err
	}
	egress, err := n.egressPolicy(ctx)
	if err != nil {
		return err
	}
	n.service = service.New(service.Config{
		Store: n.store, Artifacts: artifacts, PublicURL: n.publicURL, Logger: n.log, Egress: egress,
		SecretKey: n.secretKey, SealKeys: n.sealKeys, States: n.states, RetentionNote: n.retention, CannotKeep: n.cannotKeep,
		MaxCPURate: n.maxCPURate, MaxTTL: n.maxTTL, QueueLimit: n.queueLimit, QueueTimeout: n.queueTimeout,
	})
	n.onClose(n.service.Close)
	if bucket, ok := artifacts.(*s3.Store); ok {
		n.service.Readiness.DependOn(bucket.Check)
	}
	return nil
}

func (n *Node) serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 128 << 10,
	}
	api.LimitStrangers(server)
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = server.Serve(listener)
	}()
	n.onClose(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
		<-served
	})
}

func (n *Node) startWorker(ctx context.Context) error {
	farmID, err := n.store.FarmID(ctx)
	if err != nil {
		return err
	}
	err = n.withChromeThatStarts(ctx, func() error {
		driver, err := n.newDriver(farmID)
		if err != nil {
			return err
		}
		n.pool, err = pool.Start(ctx, pool.Config{
			Sessions: n.service.Sessions, Store: n.store, Driver: driver, RunJob: n.service.RunJob, Logger: n.log,
			Slots: n.slots, Warm: n.warm, Launches: n.launches, Cores: n.cpus,
			KeepFirst: n.private, CalibrateLate: n.measuresOnly, EndLeases: n.endLeases,
		})
		return err
	})
	if err != nil {
		return err
	}
	n.onClose(n.pool.Close)
	n.service.Readiness.DependOn(n.pool.Ready)
	n.onClose(n.service.Sweeps.Serve(ctx, n.pool.Info().Slots, n.pool.KeepsFarm).Close)
	return nil
}
