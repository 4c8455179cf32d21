// Package kubernetes runs each lease agent in a pod of its own.
//
// It knows core/v1 alone. The same binary is every lease's agent, and
// client-go's full clientset would slow the start of each and swell its memory.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"slowlane/farm"
	"slowlane/internal/wait"
	"slowlane/pool"
)

// Defaults of Config.
const (
	// DefaultWarmCPU fits a lease with no throttle, and a governed one from 4x.
	DefaultWarmCPU = 0.5
	DefaultWarmFor = 30 * time.Minute
)

const (
	callTimeout = 15 * time.Second
	// quotaRetry is how often a pod that a quota refused is offered again: there is nothing to watch yet.
	quotaRetry = time.Second
	// slowAfter is when a pod that is merely pending counts as delayed.
	slowAfter = 20 * time.Second
	// forceAfter is how long a kubelet has to confirm that a pod is gone. Its node may be dead.
	forceAfter = 15 * time.Second
	// fateWithin is how long the cluster may take to say why an agent went.
	fateWithin = 10 * time.Second
)

// Config describes the driver.
type Config struct {
	FarmID string
	Image  string
	// Kubeconfig is a file to reach the cluster with. Without one the driver
	// uses its own pod's service account.
	Kubeconfig string
	// Namespace is by default the kubeconfig's, or that of the driver's own pod.
	Namespace string
	// Template is what pods start from; see ReadTemplate.
	Template corev1.PodTemplateSpec
	// Owner names a ConfigMap whose deletion takes the pods with it.
	Owner string
	// MemoryMB limits each pod, its files included.
	MemoryMB int
	// WarmCPU is a warm pod's request, and WarmFor the age up to which it may be leased.
	WarmCPU float64
	WarmFor time.Duration
	// MaxTTL is the longest lease. With WarmFor it makes each pod's deadline.
	MaxTTL time.Duration
	// Args are added to the agent's command line.
	Args   []string
	Logger *slog.Logger
}

// Driver implements pool.Cluster.
type Driver struct {
	Config
	api       *rest.RESTClient
	server    string
	limitOnce sync.Once

	// connecting guards pods and owners, which are set together, once.
	connecting sync.Mutex
	pods       *podWatch
	owners     []metav1.OwnerReference
}

var _ pool.Cluster = (*Driver)(nil)

// New prepares a driver; its first use makes the first call to the cluster.
func New(c Config) (*Driver, error) {
	c.MemoryMB, c.MaxTTL = cmp.Or(c.MemoryMB, 2048), cmp.Or(c.MaxTTL, farm.DefaultMaxTTL)
	c.WarmCPU, c.WarmFor, c.Logger = cmp.Or(c.WarmCPU, DefaultWarmCPU), cmp.Or(c.WarmFor, DefaultWarmFor), cmp.Or(c.Logger, slog.Default())
	config, namespace, err := findCluster(c.Kubeconfig)
	if err != nil {
		return nil, err
	}
	c.Namespace = cmp.Or(c.Namespace, namespace)
	api, err := newClient(config)
	if err != nil {
		return nil, unavailable(err)
	}
	return &Driver{Config: c, api: api, server: config.Host}, nil
}

// Close ends the watch. Pods go on.
func (d *Driver) Close() error {
	d.connecting.Lock()
	defer d.connecting.Unlock()
	if d.pods != nil {
		d.pods.close()
	}
	return nil
}

// request begins a call on this namespace's pods.
func (d *Driver) request(verb string) *rest.Request {
	return d.api.Verb(verb).Namespace(d.Namespace).Resource("pods")
}

// connect returns the watch on the farm's pods, starting it if need be.
func (d *Driver) connect(ctx context.Context) (*podWatch, error) {
	d.connecting.Lock()
	defer d.connecting.Unlock()
	if d.pods != nil {
		return d.pods, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if d.Owner != "" {
		var owner corev1.ConfigMap
		err := d.api.Get().Namespace(d.Namespace).Resource("configmaps").Name(d.Owner).Do(ctx).Into(&owner)
		if apierrors.IsNotFound(err) {
			return nil, farm.Invalid("namespace %s has no ConfigMap %q to own the pods", d.Namespace, d.Owner).WithHint("Create it, or leave --kube-owner out.")
		} else if err != nil {
			return nil, unavailable(err)
		}
		// kubectl drain refuses a pod that has no controller.
		d.owners = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID, Controller: new(true)}}
	}
	var err error
	if d.pods, err = d.watchPods(ctx); err != nil {
		return nil, unavailable(err)
	}
	return d.pods, nil
}

// Describe implements pool.Driver. It has the cluster judge a pod without making one.
func (d *Driver) Describe(ctx context.Context) (pool.Place, error) {
	if _, err := d.connect(ctx); err != nil {
		return pool.Place{}, err
	}
	trial := d.pod(pool.Spec{Instance: pool.Instance{ID: farm.NewID("agt"), Worker: "trial"}})
	if err := d.create(ctx, trial, true); err != nil && !errors.As(err, new(*pool.Delay)) {
		return pool.Place{}, err
	}
	return pool.Place{
		Driver: "kubernetes", Backend: "kubernetes:" + d.server + "/" + d.Namespace, Host: "kubernetes/" + d.Namespace,
		WarmShare: d.WarmCPU, WarmFor: d.WarmFor,
	}, nil
}

func (d *Driver) create(ctx context.Context, pod *corev1.Pod, dryRun bool) error {
	// A create that is cancelled may still happen, after Stop has looked for it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	request, created := d.request(http.MethodPost).Body(pod), &corev1.Pod{}
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	if err := request.Do(ctx).Into(created); err != nil {
		return refusal(err)
	}
	if c := agentIn(&created.Spec); c != nil && !c.Resources.Limits.Cpu().IsZero() {
		d.limitOnce.Do(func() {
			d.Logger.Warn("the cluster gives browsers a CPU limit, which stalls Chrome on top of the throttle; remove the LimitRange's default",
				"namespace", d.Namespace, "limit", c.Resources.Limits.Cpu().String())
		})
	}
	return nil
}

// Start implements pool.Driver. It returns when the agent's container runs.
func (d *Driver) Start(ctx context.Context, spec pool.Spec) (addr string, err error) {
	pods, err := d.connect(ctx)
	if err != nil {
		return "", err
	}
	var last *pool.Delay
	delayed := func(delay *pool.Delay) {
		if spec.Delayed != nil && (last == nil || last.Error() != delay.Error()) {
			spec.Delayed(delay)
		}
		last = delay
	}
	pod := d.pod(spec)
	for {
		err := d.create(ctx, pod, false)
		if err == nil {
			break
		}
		delay, mayPass := errors.AsType[*pool.Delay](err)
		if !mayPass {
			return "", err
		}
		delayed(delay)
		if !wait.Sleep(ctx, quotaRetry) {
			return "", delay
		}
	}
	slow, isSlow := time.After(slowAfter), false
	for {
		seen, changed := pods.get(pod.Name)
		if seen.pod != nil {
			if failure := startFailure(seen); failure != nil {
				return "", failure
			}
			if state := agentState(seen.pod); state.Running != nil && seen.pod.Status.PodIP != "" {
				return net.JoinHostPort(seen.pod.Status.PodIP, strconv.Itoa(agentPort)), nil
			}
			if delay := retriedPull(seen.pod); delay != nil {
				delayed(delay)
			} else if delay := pending(seen.pod); delay.NoRoom || isSlow || last != nil {
				delayed(delay)
			}
		}
		select {
		case <-changed:
		case <-slow:
			isSlow = true
		case <-ctx.Done():
			if last != nil {
				return "", last
			}
			return "", context.Cause(ctx)
		}
	}
}

// List implements pool.Driver. It answers from the watch.
func (d *Driver) List(ctx context.Context) ([]pool.Found, error) {
	pods, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	var found []pool.Found
	for _, pod := range pods.list() {
		found = append(found, pool.Found{
			Instance: pool.Instance{ID: pod.Labels[labelAgent], Worker: pod.Labels[labelWorker]},
			Running:  !finished(pod) && agentState(pod).Running != nil,
		})
	}
	return found, nil
}

// Stop implements pool.Driver.
func (d *Driver) Stop(ctx context.Context, id string) error {
	pods, err := d.connect(ctx)
	if err != nil {
		return err
	}
	// The watch may not have heard yet of a pod that was made a moment ago.
	pod := &corev1.Pod{}
	err = d.request(http.MethodGet).Name(name(id)).Do(ctx).Into(pod)
	switch {
	case apierrors.IsNotFound(err):
		pods.forget(name(id))
		return nil
	case err != nil:
		return unavailable(err)
	case pod.Labels[LabelFarm] != d.FarmID:
		return nil
	}
	force := time.After(forceAfter)
	if err := d.remove(ctx, pod, graceSeconds); err != nil {
		return unavailable(err)
	}
	for {
		seen, changed := pods.get(pod.Name)
		if seen.gone() {
			return nil
		}
		select {
		case <-changed:
		case <-force: // If its node comes back, the kubelet kills it; if not, it has its own deadline.
			if err := d.remove(ctx, pod, 0); err != nil {
				return unavailable(err)
			}
			pods.forget(pod.Name)
		case <-ctx.Done():
			return unavailable(context.Cause(ctx))
		}
	}
}

func (d *Driver) remove(ctx context.Context, pod *corev1.Pod, graceS int64) error {
	options := &metav1.DeleteOptions{GracePeriodSeconds: &graceS, Preconditions: &metav1.Preconditions{UID: &pod.UID}}
	if err := d.request(http.MethodDelete).Name(pod.Name).Body(options).Do(ctx).Error(); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// Node implements pool.Cluster.
func (d *Driver) Node(id string) string {
	if pods := d.watch(); pods != nil {
		if seen, _ := pods.get(name(id)); seen.pod != nil {
			return seen.pod.Spec.NodeName
		}
	}
	return ""
}

// Fate implements pool.Cluster.
func (d *Driver) Fate(ctx context.Context, id string) *farm.Error {
	pods, timeout := d.watch(), time.After(fateWithin)
	for pods != nil {
		seen, changed := pods.get(name(id))
		if seen.pod == nil {
			break
		}
		if why := fate(seen); why != nil || seen.gone() || finished(seen.pod) {
			return why
		}
		select {
		case <-changed:
		case <-timeout:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// watch is nil until the driver has connected.
func (d *Driver) watch() *podWatch {
	d.connecting.Lock()
	defer d.connecting.Unlock()
	return d.pods
}
