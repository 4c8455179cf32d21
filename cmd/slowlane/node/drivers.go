package node

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"slowlane/browser/chrome"
	"slowlane/farm"
	"slowlane/pool"
	"slowlane/pool/docker"
	"slowlane/pool/kubernetes"
	"slowlane/pool/local"
)

func (s *Settings) newDriver(farmID string) (pool.Driver, error) {
	args := func(chrome, lighthouse string) []string {
		args := []string{"--chrome=" + chrome, "--lighthouse=" + lighthouse}
		if s.browser.NoSandbox {
			args = append(args, "--no-sandbox")
		}
		return args
	}
	if s.driver == "kubernetes" {
		return s.newKubeDriver(farmID, args(s.browser.Chrome, s.browser.Lighthouse))
	}
	if s.driver == "docker" {
		return docker.New(docker.Config{
			FarmID: farmID, Image: s.image, Network: s.dockerNetwork, MemoryMB: s.memoryMB, Args: args(s.browser.Chrome, s.browser.Lighthouse), Logger: s.logger(),
		})
	}
	path, err := chrome.Find(s.browser.Chrome)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	return local.New(local.Config{FarmID: farmID, MemoryMB: s.memoryMB, Command: append([]string{self, "agent"}, args(path, s.browser.Lighthouse)...)}), err
}

// withChromeThatStarts calls start with s.browser.Chrome set to each installed Chrome in turn, until one starts.
// A worker chooses once, so that all of its measurements are of one browser. A Chrome that the user
// named is never replaced. If none starts, the error is that of the first.
func (s *Settings) withChromeThatStarts(ctx context.Context, start func() error) (first error) {
	installed := chrome.Installed()
	if s.driver != "local" || s.browser.Chrome != "" || len(installed) == 0 {
		return start()
	}
	for _, s.browser.Chrome = range installed {
		err := start()
		if err == nil || ctx.Err() != nil || !slices.Contains([]string{farm.CodeChromeFailed, farm.CodeSandboxUnavailable, farm.CodeStartFailed}, farm.AsError(err).Code) {
			return err
		}
		s.logger().Warn("a Chrome does not start", "path", s.browser.Chrome, "error", err)
		first = cmp.Or(first, err)
	}
	return first
}

type kubeSettings struct {
	config, namespace, template, owner string
	warmCPU                            float64
	warmFor                            time.Duration
}

func (s *kubeSettings) flags(f *pflag.FlagSet) {
	f.StringVar(&s.config, "kubeconfig", "", "the file that names the cluster; by default the worker's own pod's service account")
	f.StringVar(&s.namespace, "kube-namespace", "", "where the browsers' pods run; by default the worker's own namespace")
	f.StringVar(&s.template, "kube-pod-template", "", "a YAML file with the metadata and spec that the browsers' pods start from")
	f.StringVar(&s.owner, "kube-owner", "", "a ConfigMap whose deletion takes the browsers' pods with it")
	f.Float64Var(&s.warmCPU, "kube-warm-cpu", kubernetes.DefaultWarmCPU, "the cores that a warm pod requests; a lease that needs more gets a new pod")
	f.DurationVar(&s.warmFor, "kube-warm-for", kubernetes.DefaultWarmFor, "the age at which a warm pod is replaced")
}

func (s *Settings) newKubeDriver(farmID string, agentArgs []string) (_ pool.Driver, err error) {
	k := s.kube
	if !(k.warmCPU >= 0.01 && k.warmCPU <= 64) || k.warmFor < 10*time.Second {
		return nil, farm.Invalid("--kube-warm-cpu must be from 0.01 to 64, and --kube-warm-for at least 10s").WithHint("Leave them out for the defaults.")
	}
	c := kubernetes.Config{
		FarmID: farmID, Image: s.image, Kubeconfig: k.config, Namespace: k.namespace, Owner: k.owner, MemoryMB: s.memoryMB,
		WarmCPU: k.warmCPU, WarmFor: k.warmFor, MaxTTL: s.maxTTL, Args: agentArgs, Logger: s.logger(),
	}
	if k.template != "" {
		if c.Template, err = kubernetes.ReadTemplate(k.template); err != nil {
			return nil, err
		}
	}
	return kubernetes.New(c)
}
