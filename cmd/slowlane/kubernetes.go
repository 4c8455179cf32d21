package main

import (
	"time"

	"github.com/spf13/pflag"

	"slowlane/farm"
	"slowlane/pool"
	"slowlane/pool/kubernetes"
)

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

func (s *settings) newKubeDriver(farmID string, agentArgs []string) (_ pool.Driver, err error) {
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
