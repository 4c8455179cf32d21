package kubernetes

import (
	"cmp"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/internal/plaintext"
	"slowlane/pool"
)

// Labels on every pod.
const (
	LabelFarm   = "slowlane.farm"
	labelAgent  = "slowlane.agent"
	labelWorker = "slowlane.worker"
)

const (
	// agentContainer is the name of the agent's container, in a template too.
	agentContainer = "browser"
	agentPort      = 7701
	// graceSeconds is the least that makes the kubelet confirm a pod's end; 0 would only drop its record.
	graceSeconds = 1
	// defaultMemoryRequestMB is the part of its limit that a pod has set aside, unless the template says.
	defaultMemoryRequestMB = 512
	user                   = 10001
)

func name(id string) string { return "slowlane-" + strings.ReplaceAll(id, "_", "-") }

// ReadTemplate reads a pod's metadata and spec from YAML or JSON, as they stand
// under a Deployment's template. A container named browser is the agent's.
func ReadTemplate(path string) (t corev1.PodTemplateSpec, err error) {
	invalid := func(format string, args ...any) error {
		return farm.Invalid("the pod template "+format, args...).
			WithHint("It has metadata and spec, like a Deployment's template. The container named %s is the agent's.", agentContainer)
	}
	data, err := os.ReadFile(path)
	if err == nil {
		err = yaml.UnmarshalStrict(plaintext.Decode(data), &t)
	}
	if err != nil {
		return t, invalid("cannot be read: %v", err)
	}
	agent := cmp.Or(agentIn(&t.Spec), &corev1.Container{})
	for _, rule := range []struct {
		broken bool
		what   string
	}{
		{t.Spec.HostNetwork, "sets hostNetwork, but every agent listens on one port"},
		{t.Spec.HostPID || t.Spec.ShareProcessNamespace != nil && *t.Spec.ShareProcessNamespace, "shares a PID namespace, but the agent must be PID 1"},
		{t.Spec.AutomountServiceAccountToken != nil && *t.Spec.AutomountServiceAccountToken, "sets automountServiceAccountToken, but a browser gets no token"},
		{!agent.Resources.Limits.Cpu().IsZero(), "sets a CPU limit, which would stall all of Chrome on top of the throttle"},
		{!agent.Resources.Requests.Cpu().IsZero(), "sets a CPU request, but that is each lease's share"},
		{!agent.Resources.Limits.Memory().IsZero(), "sets a memory limit, but that is --lease-memory-mb"},
		{agent.Image != "" || len(agent.Args) > 0, "sets the agent's image or args, but those come from the worker's flags"},
		{slices.ContainsFunc(t.Spec.Containers, func(c corev1.Container) bool { return c.Name != agentContainer }),
			"has another container, which would outlive the agent; make it one of the initContainers, with restartPolicy Always"},
	} {
		if rule.broken {
			return t, invalid("%s", rule.what)
		}
	}
	return t, nil
}

func agentIn(spec *corev1.PodSpec) *corev1.Container {
	if i := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == agentContainer }); i >= 0 {
		return &spec.Containers[i]
	}
	return nil
}

// pod is the template, with all that the driver decides.
func (d *Driver) pod(spec pool.Spec) *corev1.Pod {
	t := d.Template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name(spec.ID), Labels: map[string]string{}, Annotations: t.Annotations, OwnerReferences: d.owners},
		Spec:       t.Spec,
	}
	maps.Copy(pod.Labels, t.Labels)
	maps.Copy(pod.Labels, map[string]string{LabelFarm: d.FarmID, labelAgent: spec.ID, labelWorker: spec.Worker})

	s := &pod.Spec
	s.RestartPolicy, s.TerminationGracePeriodSeconds = corev1.RestartPolicyNever, new(int64(graceSeconds))
	s.AutomountServiceAccountToken, s.EnableServiceLinks = new(false), new(false)
	// It may start slowly, wait warm, be set up slowly, and then serve the longest lease.
	s.ActiveDeadlineSeconds = new(int64(min(math.Ceil((d.WarmFor + d.MaxTTL + 2*agent.StartTimeout).Seconds()), math.MaxInt32)))
	s.SecurityContext = cmp.Or(s.SecurityContext, &corev1.PodSecurityContext{RunAsUser: new(int64(user)), RunAsGroup: new(int64(user))})
	s.SecurityContext.RunAsNonRoot = new(true)
	if agentIn(s) == nil {
		s.Containers = append(s.Containers, corev1.Container{Name: agentContainer, ImagePullPolicy: corev1.PullIfNotPresent})
	}

	c := agentIn(s)
	c.Image = d.Image
	c.Args = append([]string{"--listen", ":" + strconv.Itoa(agentPort), "--dir", "/tmp/lease"}, d.Args...)
	c.Env = append(c.Env, corev1.EnvVar{Name: pool.SecretVariable, Value: spec.Secret})
	c.Ports = append(c.Ports, corev1.ContainerPort{Name: "agent", ContainerPort: agentPort})
	c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	c.SecurityContext = cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	c.SecurityContext.AllowPrivilegeEscalation, c.SecurityContext.ReadOnlyRootFilesystem = new(false), new(true)
	c.SecurityContext.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}

	limit := megabytes(d.MemoryMB)
	requests := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(math.Round(1000*cmp.Or(spec.Share, d.WarmCPU))), resource.DecimalSI),
		corev1.ResourceMemory: megabytes(min(defaultMemoryRequestMB, d.MemoryMB)),
	}
	limits := corev1.ResourceList{corev1.ResourceMemory: limit}
	maps.Copy(requests, c.Resources.Requests)
	maps.Copy(limits, c.Resources.Limits)
	c.Resources.Requests, c.Resources.Limits = requests, limits

	// Both count against the memory limit, which is therefore their real bound.
	for _, mount := range []corev1.VolumeMount{{Name: "slowlane-tmp", MountPath: "/tmp"}, {Name: "slowlane-shm", MountPath: "/dev/shm"}} {
		c.VolumeMounts = append(c.VolumeMounts, mount)
		s.Volumes = append(s.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{
			EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: &limit},
		}})
	}
	return pod
}

func megabytes(n int) resource.Quantity {
	return *resource.NewQuantity(int64(n)<<20, resource.BinarySI)
}
