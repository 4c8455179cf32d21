package kubernetes

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"slowlane/farm"
)

const ownNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// findCluster never falls back on ~/.kube/config or KUBECONFIG: whichever
// context a person last selected is no place to start pods by accident.
func findCluster(kubeconfig string) (_ *rest.Config, namespace string, err error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, "", farm.Invalid("--driver kubernetes needs a cluster, and this is not a pod").
				WithHint("Install the Helm chart, or name a file with --kubeconfig.")
		} else if err != nil {
			return nil, "", unavailable(err)
		}
		own, _ := os.ReadFile(ownNamespaceFile)
		return config, cmp.Or(strings.TrimSpace(string(own)), corev1.NamespaceDefault), nil
	}
	file := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}, &clientcmd.ConfigOverrides{})
	config, err := file.ClientConfig()
	if err == nil {
		namespace, _, err = file.Namespace()
	}
	if err != nil {
		return nil, "", farm.Invalid("--kubeconfig cannot be used: %v", err).WithHint("Name a file with which kubectl works.")
	}
	return config, namespace, nil
}

// ServerURL is the API server that a kubeconfig file names, or "".
func ServerURL(kubeconfig string) string {
	if config, _, err := findCluster(kubeconfig); kubeconfig != "" && err == nil {
		return config.Host
	}
	return ""
}

func newClient(config *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = "slowlane/" + farm.Version
	// A lease takes three calls. The default of 5 a second would make a queue of its own.
	config.QPS, config.Burst = 100, 200
	return rest.RESTClientFor(config)
}

func unavailable(err error) *farm.Error {
	return farm.Errorf(http.StatusServiceUnavailable, farm.CodeKubernetesUnavailable, "Kubernetes cannot be used: %v", err).
		WithHint("The worker must reach the API server, and may create, get, list, watch and delete the pods of its namespace.")
}
