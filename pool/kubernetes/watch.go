package kubernetes

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// rememberFor is how long a pod that is gone can still be asked about.
const rememberFor = 2 * time.Minute

// sighting is the last that was heard of a pod.
type sighting struct {
	pod    *corev1.Pod // nil if nothing was
	goneAt time.Time
	// deleted means that its deletion began while its agent still ran.
	deleted bool
}

func (s sighting) gone() bool { return !s.goneAt.IsZero() }

// podWatch follows the farm's pods on one connection, however many there are.
type podWatch struct {
	stop       context.CancelFunc
	background sync.WaitGroup

	mu      sync.Mutex
	seen    map[string]sighting // by name
	changed chan struct{}       // closed and replaced when seen has changed
	pruned  time.Time
}

// watchPods returns when the watch knows every pod that exists.
func (d *Driver) watchPods(ctx context.Context) (*podWatch, error) {
	selector := LabelFarm + "=" + d.FarmID
	// The informer would retry a refusal for ever, and tell only the log.
	if err := d.request(http.MethodGet).Param("labelSelector", selector).Param("limit", "1").Do(ctx).Error(); err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(logr.NewContextWithSlogLogger(context.WithoutCancel(ctx), d.Logger))
	w := &podWatch{stop: stop, seen: map[string]sighting{}, changed: make(chan struct{})}
	note := func(object any, gone bool) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		// Kubernetes keeps a pod that has finished until somebody deletes it.
		if pod, ok := object.(*corev1.Pod); ok && w.note(pod, gone) {
			w.background.Go(func() {
				ctx, cancel := context.WithTimeout(running, callTimeout)
				defer cancel()
				_ = d.remove(ctx, pod, graceSeconds) // If this fails, the reaper finds it.
			})
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(d.api, "pods", d.Namespace, func(o *metav1.ListOptions) { o.LabelSelector = selector }),
		ObjectType:    &corev1.Pod{},
		Transform:     trim,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { note(object, false) },
			UpdateFunc: func(_, object any) { note(object, false) },
			DeleteFunc: func(object any) { note(object, true) },
		},
	})
	w.background.Go(func() { informer.RunWithContext(running) })
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		w.close()
		return nil, context.Cause(ctx)
	}
	return w, nil
}

// trim drops what the driver never reads, the leases' secrets with it.
func trim(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.ManagedFields, pod.Annotations, pod.Spec = nil, nil, corev1.PodSpec{NodeName: pod.Spec.NodeName}
	}
	return object, nil
}

func (w *podWatch) close() {
	w.stop()
	w.background.Wait()
}

// note records news of a pod, and reports whether it is due to be deleted.
func (w *podWatch) note(pod *corev1.Pod, gone bool) (due bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.seen[pod.Name]
	s.pod = pod
	s.deleted = s.deleted || (gone || pod.DeletionTimestamp != nil) && !finished(pod)
	if gone {
		s.goneAt = time.Now()
	} else if pod.DeletionTimestamp == nil { // Its creation may land after Stop found nothing.
		s.goneAt = time.Time{}
	}
	w.set(pod.Name, s)
	return !s.gone() && pod.DeletionTimestamp == nil && finished(pod)
}

// forget records that a pod is gone, ahead of the watch.
func (w *podWatch) forget(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.seen[name]
	s.goneAt = time.Now()
	w.set(name, s)
}

// set needs mu.
func (w *podWatch) set(name string, s sighting) {
	w.seen[name] = s
	if time.Since(w.pruned) > rememberFor/4 {
		w.pruned = time.Now()
		maps.DeleteFunc(w.seen, func(_ string, s sighting) bool { return s.gone() && time.Since(s.goneAt) > rememberFor })
	}
	close(w.changed)
	w.changed = make(chan struct{})
}

// get returns the last sighting of a pod, and a channel that closes when there may be another.
func (w *podWatch) get(name string) (sighting, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen[name], w.changed
}

func (w *podWatch) list() (pods []*corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.seen {
		if !s.gone() {
			pods = append(pods, s.pod)
		}
	}
	return pods
}
