package kubernetes

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"slowlane/farm"
	"slowlane/pool"
)

// This file turns what Kubernetes says of a pod into what a session says.

func reason(code, format string, args ...any) *farm.Error {
	return farm.Errorf(http.StatusServiceUnavailable, code, format, args...)
}

// refusal explains why the API server did not take a pod.
func refusal(err error) error {
	// Admission answers all of these with Forbidden, so only the text tells them apart.
	text := err.Error()
	_, why, _ := strings.Cut(text, " is forbidden: ")
	why = cmp.Or(why, text)
	switch {
	case apierrors.IsForbidden(err) && (strings.Contains(text, "exceeded quota") || strings.Contains(text, "status unknown for quota")),
		apierrors.IsConflict(err) && strings.Contains(text, "resourcequotas"):
		return &pool.Delay{NoRoom: true, Reason: reason(farm.CodeClusterQuota, "the namespace's ResourceQuota has no room for a browser: %.500s", why).
			WithHint("Close sessions, or raise the quota.")}
	case apierrors.IsForbidden(err) && strings.Contains(text, "failed quota"):
		return reason(farm.CodeClusterQuota, "the namespace's ResourceQuota refuses a browser: %.500s", why).
			WithHint("Browsers have no CPU limit, so the quota must count requests.cpu and not limits.cpu.")
	case apierrors.IsForbidden(err) && strings.Contains(text, "cannot create resource"):
		return unavailable(err)
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err):
		return reason(farm.CodePodRefused, "the cluster refuses a browser's pod: %.500s", why).
			WithHint("Change the pod template (the chart's browser values) or the namespace's policy.")
	}
	return unavailable(err)
}

func agentState(pod *corev1.Pod) corev1.ContainerState {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == agentContainer {
			return c.State
		}
	}
	return corev1.ContainerState{}
}

// finished reports whether a pod's agent will never run again.
func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed || agentState(pod).Terminated != nil
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind && c.Status == status {
			return &c
		}
	}
	return nil
}

// pending says what a pod that may still start is waiting for.
func pending(pod *corev1.Pod) *pool.Delay {
	if c := condition(pod, corev1.PodScheduled, corev1.ConditionFalse); c != nil && c.Reason == corev1.PodReasonUnschedulable {
		why, _, _ := strings.Cut(c.Message, " preemption: ")
		return &pool.Delay{NoRoom: true, Reason: reason(farm.CodeUnschedulable, "no node can take a browser: %.500s", why).
			WithHint("Close sessions, add a node, or check the browsers' node selector and tolerations.")}
	}
	why := "has not been scheduled yet"
	if pod.Spec.NodeName != "" {
		why = "is still being created on node " + pod.Spec.NodeName + ", which may be pulling the image"
	}
	return &pool.Delay{Reason: reason(farm.CodePodPending, "the browser's pod %s", why).
		WithHint("See kubectl events --namespace %s --for pod/%s.", pod.Namespace, pod.Name)}
}

// startFailure says why a pod will not start, or is nil.
func startFailure(s sighting) *farm.Error {
	if why := fate(s); why != nil {
		return why
	}
	if s.gone() || finished(s.pod) {
		return reason(farm.CodeStartFailed, "the lease agent exited as it started").WithHint("Check that --image is a Slowlane browser image.")
	}
	for _, c := range waitingContainers(s.pod) {
		switch c.State.Waiting.Reason {
		case "ErrImageNeverPull", "InvalidImageName", "SignatureValidationFailed":
			return pullFailure(s.pod, c)
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
			return reason(farm.CodeStartFailed, "node %s cannot create the browser's container: %.500s", s.pod.Spec.NodeName, c.State.Waiting.Message).
				WithHint("Check the pod template. A Localhost seccomp profile must be installed on every node.")
		}
	}
	return nil
}

// retriedPull says why a pod's image has not come, if the kubelet will try again. Otherwise it is nil.
func retriedPull(pod *corev1.Pod) *pool.Delay {
	for _, c := range waitingContainers(pod) {
		switch c.State.Waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable":
			return &pool.Delay{Reason: pullFailure(pod, c)}
		}
	}
	return nil
}

func pullFailure(pod *corev1.Pod, c corev1.ContainerStatus) *farm.Error {
	return reason(farm.CodeImagePullFailed, "node %s cannot get the image %s: %s: %.500s", pod.Spec.NodeName, c.Image, c.State.Waiting.Reason, c.State.Waiting.Message).
		WithHint("Check the image's name and tag, and imagePullSecrets.")
}

func waitingContainers(pod *corev1.Pod) []corev1.ContainerStatus {
	all := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return slices.DeleteFunc(all, func(c corev1.ContainerStatus) bool { return c.State.Waiting == nil })
}

// fate says what took a pod's agent away. It is nil while the agent runs, and if it left by itself.
func fate(s sighting) *farm.Error {
	pod := s.pod
	ended := cmp.Or(agentState(pod).Terminated, &corev1.ContainerStateTerminated{})
	evicted := func(why, detail string) *farm.Error {
		return reason(farm.CodeEvicted, "the browser's pod was evicted from node %s: %s: %.500s", pod.Spec.NodeName, why, detail).
			WithHint("Open a new session.")
	}
	// The condition is set before the fact, and an eviction can be called off.
	switch c := condition(pod, corev1.DisruptionTarget, corev1.ConditionTrue); {
	case c != nil && (s.deleted || finished(pod)):
		return evicted(c.Reason, c.Message)
	case pod.Status.Reason == "Evicted":
		return evicted(pod.Status.Reason, pod.Status.Message)
	case ended.Reason == "OOMKilled":
		return reason(farm.CodeOutOfMemory, "the browser went over its memory limit").WithHint("Raise --lease-memory-mb (the chart's browser.memoryLimitMB).")
	case s.deleted:
		return reason(farm.CodePodDeleted, "the browser's pod %s was deleted", pod.Name).WithHint("Open a new session.")
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		return reason(farm.CodePodFailed, "node %s ended the browser's pod: %s: %.500s", pod.Spec.NodeName, pod.Status.Reason, pod.Status.Message).
			WithHint("Open a new session.")
	case ended.ExitCode != 0:
		last := strings.TrimSpace(ended.Message)
		return reason(farm.CodePodFailed, "the browser's container exited with code %d: %s", ended.ExitCode, cmp.Or(last[max(0, len(last)-500):], ended.Reason)).
			WithHint("Check that --image is a Slowlane browser image for the node's architecture.")
	}
	return nil
}
