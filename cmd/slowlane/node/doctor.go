package node

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/spf13/pflag"

	"slowlane/browser/audit/lighthouse"
	"slowlane/emulation/governor"
	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/pool"
	"slowlane/queue"
)

// Finding is the outcome of one of the doctor's checks.
type Finding struct {
	Check  string `json:"check"`
	Status string `json:"status"` // ok, note or failed; only failed keeps the farm from starting
	Detail string `json:"detail"`
	Hint   string `json:"hint,omitempty"`
}

// judge makes a finding of an error. needed says whether the farm can do without.
func judge(check, detail string, err error, needed bool) Finding {
	if err == nil {
		return Finding{check, "ok", detail, ""}
	}
	f := Finding{check, "note", farm.AsError(err).Message, farm.AsError(err).Hint}
	if needed {
		f.Status = "failed"
	}
	return f
}

// tryBrowser starts a real lease agent, as a worker would.
func (s *Settings) tryBrowser(ctx context.Context) (status agent.Status, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, farm.Errorf(http.StatusServiceUnavailable, farm.CodeStartFailed, "a browser did not start within a minute"))
	defer cancel()
	driver, err := s.newDriver(farm.NewID("doctor"))
	if err != nil {
		return status, err
	}
	if _, err := driver.Describe(ctx); err != nil {
		return status, err
	}
	ref := agent.Ref{ID: farm.NewID("agt"), Secret: rand.Text()}
	defer func() { _ = driver.Stop(context.WithoutCancel(ctx), ref.ID) }()
	if ref.Addr, err = driver.Start(ctx, pool.Spec{Instance: pool.Instance{ID: ref.ID, Worker: "doctor"}, Secret: ref.Secret}); err != nil {
		return status, err
	}
	return pool.AwaitAgent(ctx, driver, ref)
}

func (s *Settings) examineChrome(ctx context.Context) []Finding {
	var status agent.Status
	err := s.withChromeThatStarts(ctx, func() (err error) {
		status, err = s.tryBrowser(ctx)
		return err
	})
	chrome := judge("chrome", status.Browser+" starts with the "+s.driver+" driver", err, true)
	switch {
	case farm.HasCode(err, farm.CodeSandboxUnavailable):
		return []Finding{judge("sandbox", "", err, true)}
	case err != nil:
		return []Finding{chrome, {"sandbox", "note", "not checked, as Chrome did not start", ""}}
	case status.Sandbox:
		return []Finding{chrome, {"sandbox", "ok", "Chrome's sandbox is on", ""}}
	case os.Geteuid() == 0 && !s.browser.NoSandbox:
		return []Finding{chrome, {"sandbox", "note", "Chrome's sandbox is off, because it cannot run as root", "Run as another user, or use --driver docker."}}
	}
	return []Finding{chrome, {"sandbox", "note", "Chrome's sandbox is off", "Leave --no-sandbox out."}}
}

func (s Settings) examineDocker(ctx context.Context) Finding {
	needed := s.driver == "docker"
	s.driver = "docker"
	driver, err := s.newDriver("")
	if err == nil {
		_, err = driver.Describe(ctx)
	}
	return judge("docker", "the engine answers and has the image "+s.image, err, needed)
}

func examineGovernor() Finding {
	if err := governor.Available(); err != nil {
		return Finding{"governor", "note", err.Error(), "Use cpu_engine cdp, or --driver docker."}
	}
	return Finding{"governor", "ok", "cpu_engine governor can run here", ""}
}

func (s *Settings) examineLighthouse(ctx context.Context) Finding {
	found, err := lighthouse.Find(ctx, s.browser.Lighthouse)
	if err != nil {
		return judge("lighthouse", "", err, false)
	}
	return judge("lighthouse", "Lighthouse "+found.Version+" on Node "+found.NodeVersion, nil, false)
}

func (s *Settings) examineRedis(ctx context.Context) Finding {
	switch path := queue.FindServer(); {
	case s.redis == redisInMemory:
		return Finding{"redis", "note", "records are kept in memory, and end with the farm's process", "Leave --redis memory out to keep them."}
	case s.redis == "" && path != "":
		return Finding{"redis", "ok", "slowlane up will run " + path, ""}
	case s.redis == "":
		return Finding{"redis", "note", "none is installed, so slowlane up keeps its records in memory, and refuses tokens and saved logins", "Install redis-server or valkey-server to keep them."}
	}
	store, err := queue.Open(ctx, s.redis, slog.Default())
	if err == nil {
		defer store.Close()
		err = store.Ping(ctx)
	}
	return judge("redis", "the Redis at --redis has the version, the policy, the room and the rights that a farm needs", err, true)
}

// DoctorFlags defines the flags that say what Examine checks.
func (s *Settings) DoctorFlags(f *pflag.FlagSet) {
	s.driverFlags(f)
	s.artifacts.flags(f)
	f.StringVar(&s.redis, "redis", "", "the Redis URL to check")
}

// Examine tries all that a farm with these settings would stand on. Its error is a fault of the settings.
func (s *Settings) Examine(ctx context.Context) ([]Finding, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	findings := append(s.examineChrome(ctx), s.examineRedis(ctx), s.examineDocker(ctx))
	if s.artifacts.s3.Bucket != "" {
		_, err := s.artifacts.open(ctx, "")
		findings = append(findings, judge("s3", "a file can be written, read and deleted in the bucket "+s.artifacts.s3.Bucket, err, true))
	}
	if s.driver == "local" {
		findings = append(findings, examineGovernor(), s.examineLighthouse(ctx))
	}
	return findings, nil
}
