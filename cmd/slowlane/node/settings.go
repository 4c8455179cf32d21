package node

import (
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"slowlane/api"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/service"
	"slowlane/internal/redact"
	"slowlane/pool"
	"slowlane/pool/docker"
	"slowlane/queue"
)

// DefaultListen is where an API listens, and where clients look for one.
const DefaultListen = "127.0.0.1:7700"

// Settings are the server flags. Each role defines those that it uses.
type Settings struct {
	// Every role.
	redis, dataDir, publicURL, token, secretKey          string
	logLevel, logFormat, metricsListen                   string
	maxCPURate                                           float64
	maxTTL, queueTimeout, drainTimeout, sessionRetention time.Duration
	queueLimit                                           int
	egress                                               egressSettings
	tls                                                  TLS
	// scratch is set for a process that runs its own Redis.
	scratch *scratch
	// The API.
	listen    string
	artifacts artifactSettings
	// The worker.
	driver, image, dockerNetwork    string
	endLeases                       string
	browser                         Browser
	apiURL                          string
	slots, warm, launches, memoryMB int
	cpus                            float64
	kube                            kubeSettings
}

// DefaultSettings has every flag's default, for a role that does not define them all.
func DefaultSettings() *Settings {
	s, flags := &Settings{endLeases: pool.EndAlways}, pflag.NewFlagSet("", pflag.ContinueOnError)
	s.commonFlags(flags)
	s.apiFlags(flags)
	s.workerFlags(flags)
	return s
}

// DefaultDataDir is the default of --data-dir.
func DefaultDataDir() string {
	if dir := os.Getenv("XDG_DATA_HOME"); dir != "" {
		return filepath.Join(dir, "slowlane")
	}
	home, _ := os.UserHomeDir()
	return filepath.Join(home, ".local", "share", "slowlane")
}

func (s *Settings) commonFlags(f *pflag.FlagSet) {
	f.StringVar(&s.redis, "redis", "", "Redis URL, such as redis://:password@host:6379/0; for up also memory")
	f.StringVar(&s.dataDir, "data-dir", DefaultDataDir(), "where artifacts, and the private Redis and secret key of up, are kept")
	f.StringVar(&s.publicURL, "public-url", "", "where clients and workers reach the API; by default, links use the address of each request")
	f.StringVar(&s.token, "token", "", "the admin's bearer token, which guards the API; without one it listens on loopback only")
	f.StringVar(&s.secretKey, "secret-key", "", "encrypts saved states, and the secrets of queued work; the same on every API and worker")
	f.Float64Var(&s.maxCPURate, "max-cpu-rate", emulation.DefaultMaxCPURate, "the highest cpu_rate, at most 20")
	f.DurationVar(&s.maxTTL, "max-ttl", farm.DefaultMaxTTL, "the longest life of a session, extensions included")
	f.IntVar(&s.queueLimit, "queue-limit", service.DefaultQueueLimit, "the most sessions, and the most jobs, that may wait")
	f.DurationVar(&s.queueTimeout, "queue-timeout", service.DefaultQueueTimeout, "the longest that a session waits for a browser")
	f.DurationVar(&s.sessionRetention, "session-retention", queue.DefaultSessionRetention, "how long an ended session can be read")
	f.DurationVar(&s.drainTimeout, "drain-timeout", s.drainTimeout, "how long calls, measurements and leases that it would end may go on after SIGTERM")
	f.StringVar(&s.metricsListen, "metrics-listen", "", "an address at which anyone may read /metrics, /healthz and /readyz")
	f.StringVar(&s.logLevel, "log-level", "info", "debug, info, warn or error")
	f.StringVar(&s.logFormat, "log-format", "text", "text or json")
	s.egress.flags(f)
	s.tls.ClientFlags(f)
}

func (s *Settings) apiFlags(f *pflag.FlagSet) {
	f.StringVar(&s.listen, "listen", DefaultListen, "the API's address")
	s.artifacts.flags(f)
	s.tls.serverFlags(f)
}

// Browser says which Chrome a lease agent runs, and how.
type Browser struct {
	Chrome, Lighthouse string
	NoSandbox          bool
}

// Flags defines its flags.
func (b *Browser) Flags(f *pflag.FlagSet) {
	f.StringVar(&b.Chrome, "chrome", "", "the Chrome to run; by default the first installed one that starts")
	f.StringVar(&b.Lighthouse, "lighthouse", "", "Lighthouse's directory or executable; by default the one on PATH")
	f.BoolVar(&b.NoSandbox, "no-sandbox", false, "turn Chrome's sandbox off, for pages that you trust")
}

func (s *Settings) driverFlags(f *pflag.FlagSet) {
	s.browser.Flags(f)
	f.StringVar(&s.driver, "driver", "local", "where browsers run: local, docker or kubernetes")
	f.StringVar(&s.image, "image", docker.DefaultImage, "the browser image, with --driver docker or kubernetes")
	f.StringVar(&s.dockerNetwork, "docker-network", "", "a network for the containers, on which the API reaches them; by default each gets a loopback port")
	f.IntVar(&s.memoryMB, "lease-memory-mb", docker.DefaultMemoryMB, "the memory limit of each lease")
	s.kube.flags(f)
}

func (s *Settings) workerFlags(f *pflag.FlagSet) {
	s.driverFlags(f)
	f.StringVar(&s.apiURL, "api-url", "", "where this worker reaches the API, if not at --public-url")
	f.IntVar(&s.slots, "slots", 0, "the most leases at once; by default four for each core, or 16 on Kubernetes")
	f.IntVar(&s.warm, "warm", 2, "browsers to keep started, beside those that are leased")
	f.IntVar(&s.launches, "launches", 0, "the most browsers starting at once; by default one for each core")
	f.StringVar(&s.endLeases, "end-leases", s.endLeases, "whether stopping the worker ends its leases: never (others adopt them), always, or last (if no other could)")
	f.Float64Var(&s.cpus, "cpus", 0, "the cores that this host's browsers may count on; by default all that they have")
}

// check refuses bad settings before anything is started.
func (s *Settings) check() error {
	host, _, listenErr := net.SplitHostPort(s.listen)
	var level slog.Level
	for _, rule := range []struct {
		broken        bool
		message, hint string
	}{
		{listenErr != nil, "--listen is not HOST:PORT", "Write it as " + DefaultListen + "."},
		{s.token == "" && !api.IsLoopback(host), "without --token the API listens on loopback only", "Set --token, or listen on 127.0.0.1."},
		{s.publicURL != "" && farm.CheckURL(s.publicURL) != nil, "--public-url is not an http(s) URL", "Write it as https://slowlane.example."},
		{s.apiURL != "" && farm.CheckURL(s.apiURL) != nil, "--api-url is not an http(s) URL", "Write it as http://slowlane:7700."},
		{!(s.maxCPURate >= 1 && s.maxCPURate <= emulation.HighestCPURate), "--max-cpu-rate must be from 1 to 20", "The default is 6."},
		{s.maxTTL < time.Second, "--max-ttl must be at least 1s", "Write it as 90s, 30m or 4h."},
		{s.queueLimit < 1 || s.queueTimeout < time.Second, "--queue-limit must be at least 1, and --queue-timeout at least 1s", "Leave them out for the defaults."},
		{s.driver != "local" && s.driver != "docker" && s.driver != "kubernetes", "unknown --driver " + s.driver, "Use local, docker or kubernetes."},
		{min(s.slots, s.warm, s.launches) < 0 || !(s.cpus >= 0), "--slots, --warm, --launches and --cpus cannot be negative", "Leave them out for the defaults."},
		{s.sessionRetention < time.Second || s.drainTimeout < 0, "--session-retention must be at least 1s, and --drain-timeout cannot be negative", "Write them as 90s, 30m or 4h."},
		{!slices.Contains([]string{pool.EndNever, pool.EndAlways, pool.EndIfLast}, s.endLeases), "unknown --end-leases " + s.endLeases, "Use never, always or last."},
		{s.memoryMB < 256, "--lease-memory-mb must be at least 256", "Heavy pages want 2048."},
		{level.UnmarshalText([]byte(s.logLevel)) != nil, "unknown --log-level " + s.logLevel, "Use debug, info, warn or error."},
		{s.logFormat != "text" && s.logFormat != "json", "unknown --log-format " + s.logFormat, "Use text or json."},
	} {
		if rule.broken {
			return farm.Invalid("%s", rule.message).WithHint("%s", rule.hint)
		}
	}
	return nil
}

func (s *Settings) logger() *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(s.logLevel)) // see check
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: redact.LogAttr}
	if s.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
