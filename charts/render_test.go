// Package charts tests the Helm chart without a cluster. e2e/kube installs it.
package charts

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	ft "slowlane/internal/farmtest"
)

func TestMain(m *testing.M) { ft.Main(m) }

const everything = "--values=testdata/everything.yaml"

func helm(t *testing.T, args ...string) ft.Result {
	t.Helper()
	return ft.Run(t, []string{"KUBECONFIG=" + os.DevNull}, "helm", append(args, "--kube-version", "1.34.0")...)
}

// objects are a rendered chart, by "Kind/name".
type objects map[string]any

func render(t *testing.T, release string, args ...string) objects {
	t.Helper()
	r := helm(t, append([]string{"template", release, "slowlane", "--namespace", "lab"}, args...)...)
	if r.Code != 0 {
		t.Fatal(r.Stderr)
	}
	all := objects{}
	for text := range strings.SplitSeq(r.Stdout, "\n---\n") {
		var object any
		ft.Must(t, yaml.UnmarshalStrict([]byte(text), &object))
		key := fmt.Sprint(at(object, "kind"), "/", at(object, "metadata", "name"))
		if all[key] != nil {
			t.Fatalf("%s is there twice", key)
		}
		all[key] = object
	}
	return all
}

// at follows keys and indexes. It is nil where they lead nowhere.
func at(v any, path ...any) any {
	for _, step := range path {
		switch step := step.(type) {
		case string:
			m, _ := v.(map[string]any)
			v = m[step]
		case int:
			list, _ := v.([]any)
			v = nil
			if step < len(list) {
				v = list[step]
			}
		}
	}
	return v
}

// pod reads a workload's pod strictly, so that a misspelt field fails.
func (o objects) pod(t *testing.T, key string) (pod corev1.PodTemplateSpec) {
	t.Helper()
	template := at(o[key], "spec", "template")
	if strings.HasPrefix(key, "Pod/") {
		template = map[string]any{"spec": at(o[key], "spec")}
	}
	text, err := yaml.Marshal(template)
	ft.Must(t, err)
	ft.Must(t, yaml.UnmarshalStrict(text, &pod))
	if len(pod.Spec.Containers) == 0 {
		t.Fatalf("%s has no pod", key)
	}
	return pod
}

// env gives a variable from a Secret as NAME:KEY.
func (o objects) env(t *testing.T, key string) map[string]string {
	t.Helper()
	env := map[string]string{}
	for _, v := range o.pod(t, key).Spec.Containers[0].Env {
		env[v.Name] = v.Value
		if v.ValueFrom != nil {
			env[v.Name] = v.ValueFrom.SecretKeyRef.Name + ":" + v.ValueFrom.SecretKeyRef.Key
		}
	}
	return env
}
