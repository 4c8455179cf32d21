package kubernetes

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
	"slowlane/pool"
)

// startThrough starts a pod whose container goes through states, one more at each delay. After the last, Start's time is up.
func startThrough(t *testing.T, states ...corev1.ContainerState) (string, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "Pod"}`)
	}))
	defer server.Close()
	api, err := newClient(&rest.Config{Host: server.URL})
	ft.Must(t, err)
	d := &Driver{Config: Config{Namespace: "lab"}, api: api, pods: &podWatch{seen: map[string]sighting{}, changed: make(chan struct{})}}
	ctx, cancel := context.WithTimeout(t.Context(), ft.Patience)
	defer cancel()
	advance := func(*pool.Delay) {
		if len(states) == 0 {
			cancel()
			return
		}
		pod := &corev1.Pod{Status: corev1.PodStatus{PodIP: "127.0.0.1", ContainerStatuses: []corev1.ContainerStatus{{Name: agentContainer, State: states[0]}}}}
		pod.Name, states = name("agt_a"), states[1:]
		d.pods.note(pod, false)
	}
	advance(nil)
	return d.Start(ctx, pool.Spec{Instance: pool.Instance{ID: "agt_a"}, Delayed: advance})
}

func TestTheKubeletGetsItsRetriesOfAPull(t *testing.T) {
	waiting := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: "the registry's words"}}
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	if addr, err := startThrough(t, waiting("ErrImagePull"), waiting("ImagePullBackOff"), waiting("RegistryUnavailable"), running); err != nil || addr == "" {
		t.Errorf("a pull that worked at last gave %v", err)
	}
	for reason, retried := range map[string]bool{"ErrImagePull": true, "InvalidImageName": false, "ErrImageNeverPull": false} {
		_, err := startThrough(t, waiting(reason))
		if !farm.HasCode(err, "image_pull_failed") || !strings.Contains(err.Error(), "the registry's words") || errors.As(err, new(*pool.Delay)) != retried {
			t.Errorf("%s gave %#v", reason, err)
		}
	}
}
