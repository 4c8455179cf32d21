package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"slowlane/browser/audit/lighthouse"
	"slowlane/emulation/governor"
	"slowlane/farm"
	"slowlane/pool"
)

// finding is the outcome of one of the doctor's checks.
type finding struct {
	Check  string `json:"check"`
	Status string `json:"status"` // ok, note or failed; only failed keeps the farm from starting
	Detail string `json:"detail"`
	Hint   string `json:"hint,omitempty"`
}

// judge makes a finding of an error. needed says whether the farm can do without.
func judge(check, detail string, err error, needed bool) finding {
	if err == nil {
		return finding{check, "ok", detail, ""}
	}
	f := finding{check, "note", farm.AsError(err).Message, farm.AsError(err).Hint}
	if needed {
		f.Status = "failed"
	}
	return f
}

func doctorCommand() *cobra.Command {
	s := defaultSettings()
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check Chrome, its sandbox, Redis, S3 and Docker, and say how to mend each", Args: cobra.NoArgs,
		Example: "  slowlane doctor\n  slowlane doctor --driver docker --redis redis://127.0.0.1:6379",
	}
	withVariables(cmd, s.driverFlags, s.artifacts.flags, func(f *pflag.FlagSet) { f.StringVar(&s.redis, "redis", "", "the Redis URL to check") })
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := s.check(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Minute)
		defer cancel()
		findings := append(s.examineChrome(ctx), s.examineRedis(ctx), s.examineDocker(ctx))
		if s.artifacts.s3.Bucket != "" {
			_, err := s.artifacts.open(ctx, "")
			findings = append(findings, judge("s3", "a file can be written, read and deleted in the bucket "+s.artifacts.s3.Bucket, err, true))
		}
		if s.driver == "local" {
			findings = append(findings, examineGovernor(), s.examineLighthouse(ctx))
		}
		for _, f := range findings {
			if f.Status == "failed" {
				err = exitCode(exitFarmFailed)
			}
			if !*asJSON {
				if fmt.Fprintf(cmd.OutOrStdout(), "%-7s %-11s %s\n", f.Status, f.Check, f.Detail); f.Hint != "" {
					fmt.Fprintf(cmd.OutOrStdout(), "%20s%s\n", "", f.Hint)
				}
			}
		}
		if *asJSON {
			_ = printJSON(cmd.OutOrStdout(), map[string]any{"ok": err == nil, "checks": findings})
		}
		return err
	}
	return cmd
}

// tryBrowser starts a real lease agent, as a worker would.
func (s *settings) tryBrowser(ctx context.Context) (status farm.AgentStatus, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, farm.Errorf(http.StatusServiceUnavailable, "start_failed", "a browser did not start within a minute"))
	defer cancel()
	driver, err := s.newDriver(farm.NewID("doctor"))
	if err != nil {
		return status, err
	}
	if _, err := driver.Describe(ctx); err != nil {
		return status, err
	}
	ref := farm.AgentRef{ID: farm.NewID("agt"), Secret: rand.Text()}
	defer func() { _ = driver.Stop(context.WithoutCancel(ctx), ref.ID) }()
	if ref.Addr, err = driver.Start(ctx, pool.Spec{Instance: pool.Instance{ID: ref.ID, Worker: "doctor"}, Secret: ref.Secret}); err != nil {
		return status, err
	}
	return pool.AwaitAgent(ctx, driver, ref)
}

func (s *settings) examineChrome(ctx context.Context) []finding {
	var status farm.AgentStatus
	err := s.withChromeThatStarts(ctx, func() (err error) {
		status, err = s.tryBrowser(ctx)
		return err
	})
	chrome := judge("chrome", status.Browser+" starts with the "+s.driver+" driver", err, true)
	switch {
	case farm.HasCode(err, "sandbox_unavailable"):
		return []finding{judge("sandbox", "", err, true)}
	case err != nil:
		return []finding{chrome, {"sandbox", "note", "not checked, as Chrome did not start", ""}}
	case status.Sandbox:
		return []finding{chrome, {"sandbox", "ok", "Chrome's sandbox is on", ""}}
	case os.Geteuid() == 0 && !s.noSandbox:
		return []finding{chrome, {"sandbox", "note", "Chrome's sandbox is off, because it cannot run as root", "Run as another user, or use --driver docker."}}
	}
	return []finding{chrome, {"sandbox", "note", "Chrome's sandbox is off", "Leave --no-sandbox out."}}
}

func (s settings) examineDocker(ctx context.Context) finding {
	needed := s.driver == "docker"
	s.driver = "docker"
	driver, err := s.newDriver("")
	if err == nil {
		_, err = driver.Describe(ctx)
	}
	return judge("docker", "the engine answers and has the image "+s.image, err, needed)
}

func examineGovernor() finding {
	if err := governor.Available(); err != nil {
		return finding{"governor", "note", err.Error(), "Use cpu_engine cdp, or --driver docker."}
	}
	return finding{"governor", "ok", "cpu_engine governor can run here", ""}
}

func (s *settings) examineLighthouse(ctx context.Context) finding {
	found, err := lighthouse.Find(ctx, s.lighthouse)
	if err != nil {
		return judge("lighthouse", "", err, false)
	}
	return judge("lighthouse", "Lighthouse "+found.Version+" on Node "+found.NodeVersion, nil, false)
}
