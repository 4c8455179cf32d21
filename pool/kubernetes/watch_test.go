package kubernetes

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAPodThatAppearsAfterItWasGivenUpIsListed(t *testing.T) {
	w, pod := &podWatch{seen: map[string]sighting{}, changed: make(chan struct{})}, &corev1.Pod{}
	pod.Name = "late"
	w.forget(pod.Name)
	w.note(pod, false)
	if len(w.list()) != 1 {
		t.Error("the reaper would never see it")
	}
	w.note(pod, true)
	if len(w.list()) != 0 {
		t.Error("it is listed after its deletion")
	}
}
