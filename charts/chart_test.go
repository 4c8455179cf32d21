package charts

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	ft "slowlane/internal/farmtest"
	"slowlane/pool/kubernetes"
)

const (
	api    = "Deployment/slowlane-api"
	worker = "Deployment/slowlane-worker"
)

func same(t *testing.T, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got  %v\nwant %s", got, want)
	}
}

func TestItLints(t *testing.T) {
	for _, values := range []string{"--set=clusterDNS=true", everything} {
		if r := helm(t, "lint", "--strict", "slowlane", values); r.Code != 0 {
			t.Errorf("%s: %s%s", values, r.Stdout, r.Stderr)
		}
	}
}

func TestTheDefaults(t *testing.T) {
	o := render(t, "slowlane")
	same(t, slices.Sorted(maps.Keys(o)), "[ConfigMap/slowlane-browser Deployment/slowlane-api Deployment/slowlane-worker "+
		"NetworkPolicy/slowlane-browser NetworkPolicy/slowlane-redis NetworkPolicy/slowlane-servers PersistentVolumeClaim/slowlane-artifacts "+
		"Pod/slowlane-test PodDisruptionBudget/slowlane-api PodDisruptionBudget/slowlane-worker Role/slowlane-worker RoleBinding/slowlane-worker "+
		"Secret/slowlane Service/slowlane Service/slowlane-metrics Service/slowlane-redis ServiceAccount/slowlane-api "+
		"ServiceAccount/slowlane-browser ServiceAccount/slowlane-worker StatefulSet/slowlane-redis]")

	for _, key := range []string{api, worker, "StatefulSet/slowlane-redis", "Pod/slowlane-test"} {
		spec := o.pod(t, key).Spec
		if !*spec.SecurityContext.RunAsNonRoot || spec.SecurityContext.SeccompProfile.Type != corev1.SeccompProfileTypeRuntimeDefault ||
			*spec.AutomountServiceAccountToken != (key == worker) {
			t.Errorf("%s is not locked down, or has a token that it does not need", key)
		}
		for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
			s := c.SecurityContext
			same(t, []any{*s.AllowPrivilegeEscalation, *s.ReadOnlyRootFilesystem, s.Capabilities.Drop}, "[false true [ALL]]")
		}
	}
	env := o.env(t, worker)
	same(t, env["SLOWLANE_API_URL"], "http://slowlane.lab.svc:7700")
	same(t, env["SLOWLANE_NO_SANDBOX"], "true")

	secrets := map[any]bool{}
	for _, secret := range []any{o["Secret/slowlane"], render(t, "slowlane")["Secret/slowlane"]} {
		for _, key := range []string{"token", "secret-key", "redis-password"} {
			secrets[at(secret, "data", key)] = true
		}
	}
	if len(secrets) != 6 {
		t.Errorf("two installs have %d different secrets between them", len(secrets))
	}
}

func TestEveryOption(t *testing.T) {
	o := render(t, "slowlane", everything)
	for key, want := range map[string]bool{
		"StatefulSet/slowlane-redis": false, "PersistentVolumeClaim/slowlane-artifacts": false,
		"HorizontalPodAutoscaler/slowlane-api": true, "ServiceMonitor/slowlane": true,
	} {
		if (o[key] != nil) != want {
			t.Errorf("%s: present should be %v", key, want)
		}
	}
	t.Run("every variable is a flag of its role", func(t *testing.T) {
		for role, key := range map[string]string{"api": api, "worker": worker} {
			help := ft.Run(t, nil, ft.Binary(), role, "--help").Stdout
			for name := range o.env(t, key) {
				if !strings.Contains(help, "[$"+name+"]") {
					t.Errorf("slowlane %s does not read %s", role, name)
				}
			}
		}
	})
	t.Run("values arrive as they were written", func(t *testing.T) {
		env := o.env(t, api)
		maps.Copy(env, o.env(t, worker))
		for name, want := range map[string]string{
			"QUEUE_LIMIT": "2000000", "ARTIFACT_MAX_MB": "10000000", "MAX_CPU_RATE": "2.5", "NO_SANDBOX": "false",
			"IMAGE": "registry.example/team/slowlane-browser:20261225-lighthouse", "PUBLIC_URL": "https://slowlane.example", "REDIS": "slowlane-redis:url",
		} {
			same(t, env["SLOWLANE_"+name], want)
		}
		token, _ := base64.StdEncoding.DecodeString(fmt.Sprint(at(o["Secret/slowlane"], "data", "token")))
		same(t, string(token), `a"token:with$(signs)`)
	})
	t.Run("both servers get the site's authorities", func(t *testing.T) {
		same(t, []any{o.env(t, api)["SLOWLANE_SITE_CA"], o.env(t, worker)["SLOWLANE_SITE_CA"]}, "[/etc/site-ca/ca.pem /etc/site-ca/ca.pem]")
		same(t, at(o["ConfigMap/slowlane-site-ca"], "data", "ca.pem"), "# {{ ours }}\r\n-----BEGIN CERTIFICATE-----\r\nbWFkZSB1cA==\r\n-----END CERTIFICATE-----\r\n")
	})
	t.Run("the driver takes the browsers' template", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "pod.yaml")
		ft.Must(t, os.WriteFile(path, fmt.Append(nil, at(o["ConfigMap/slowlane-browser"], "data", "pod.yaml")), 0o600))
		pod, err := kubernetes.ReadTemplate(path)
		ft.Must(t, err)
		s := pod.Spec
		same(t, []any{s.NodeSelector, s.Tolerations[0].Key, *s.RuntimeClassName, *s.SecurityContext.SeccompProfile.LocalhostProfile, s.ImagePullSecrets[0].Name},
			"[map[pool:browsers] browsers gvisor slowlane.json pull]")
		// A label of the user's must not take a browser out of its NetworkPolicy.
		same(t, []any{pod.Labels["app.kubernetes.io/component"], pod.Labels["team"]}, "[browser web]")
	})
	t.Run("autoscalers own the replicas", func(t *testing.T) {
		same(t, []any{at(o[api], "spec", "replicas"), at(o[worker], "spec", "replicas")}, "[<nil> <nil>]")
		same(t, at(o["ScaledObject/slowlane-worker"], "spec", "triggers", 0, "metadata", "threshold"), "8")
		hpa := render(t, "slowlane", everything, "--set=worker.autoscaling.kind=hpa")
		same(t, at(hpa["HorizontalPodAutoscaler/slowlane-worker"], "spec", "metrics", 0, "object", "target", "averageValue"), "8")
		same(t, hpa["ScaledObject/slowlane-worker"], "<nil>")
	})
	t.Run("a socket may be quiet for a whole lease", func(t *testing.T) {
		annotations := at(o["Ingress/slowlane"], "metadata", "annotations")
		same(t, at(annotations, "nginx.ingress.kubernetes.io/proxy-read-timeout"), "5460")
		same(t, at(annotations, "nginx.ingress.kubernetes.io/proxy-body-size"), "1g")
	})
	t.Run("allowNet's ranges open the NetworkPolicy", func(t *testing.T) {
		peers, _ := at(o["NetworkPolicy/slowlane-browser"], "spec", "egress", 1, "to").([]any)
		same(t, peers[2:], "[map[ipBlock:map[cidr:10.20.0.0/16]] map[ipBlock:map[cidr:10.30.0.7/32]] map[ipBlock:map[cidr:fd00::1/128]]]")
	})
	t.Run("the dashboard asks for metrics that exist", func(t *testing.T) {
		dashboard := fmt.Sprint(at(o["ConfigMap/slowlane-dashboard"], "data", "slowlane.json"))
		source, err := os.ReadFile("../api/metrics.go")
		ft.Must(t, err)
		ofMonitors, err := os.ReadFile("../api/metrics_monitors.go")
		ft.Must(t, err)
		source = append(source, ofMonitors...)
		asked := regexp.MustCompile(`slowlane_(\w+?)(_bucket)?\{`).FindAllStringSubmatch(dashboard, -1)
		if !json.Valid([]byte(dashboard)) || len(asked) == 0 {
			t.Fatal("it is not a dashboard")
		}
		for _, m := range asked {
			if !regexp.MustCompile(`"(slowlane_)?` + m[1] + `"`).Match(source) {
				t.Errorf("there is no metric %s", m[1])
			}
		}
	})
}

func TestAllowNetsNamesInTheClusterOpenTheNetworkPolicy(t *testing.T) {
	const staging = "[map[namespaceSelector:map[matchLabels:map[kubernetes.io/metadata.name:staging]]]]"
	for entry, want := range map[string]string{
		"*.staging.svc.cluster.local": staging, "Shop.Staging.svc.cluster.local.:8080": staging, "db-0.db.staging.svc": staging,
		"*.svc.cluster.local": "[map[namespaceSelector:map[]]]", "*.cluster.local:80": "[map[namespaceSelector:map[]]]",
		"*.staging.example": "[]", "shop.staging.svcs.example": "[]",
		"*": "[map[namespaceSelector:map[]] map[ipBlock:map[cidr:0.0.0.0/0 except:[169.254.0.0/16]]] map[ipBlock:map[cidr:fc00::/7]]]",
	} {
		peers, _ := at(render(t, "slowlane", "--set=farm.allowNet={"+entry+"}")["NetworkPolicy/slowlane-browser"], "spec", "egress", 1, "to").([]any)
		same(t, peers[2:], want)
	}
}

func TestTheBundledRedisHoldsTheFarmsCaps(t *testing.T) {
	redis := render(t, "slowlane").pod(t, "StatefulSet/slowlane-redis").Spec.Containers[0]
	// Rewriting its file may take as much again.
	if command := fmt.Sprint(redis.Command); !strings.Contains(command, "--maxmemory 1024mb") || redis.Resources.Limits.Memory().Value() < 2<<30 {
		t.Errorf("it runs %s within %s", command, redis.Resources.Limits.Memory())
	}
}

func TestAnAPIKeepsItsTrafficWhileItCanServeSome(t *testing.T) {
	o := render(t, "slowlane")
	same(t, o.pod(t, api).Spec.Containers[0].ReadinessProbe.HTTPGet.Path, "/readyz?traffic=true")
	same(t, o.pod(t, worker).Spec.Containers[0].ReadinessProbe.HTTPGet.Path, "/readyz")
}

func TestSecretsOfYourOwn(t *testing.T) {
	o := render(t, "slowlane", "--set=secrets.existingSecret=mine,redis.external.existingSecret=cache")
	env := o.env(t, worker)
	same(t, []any{env["SLOWLANE_TOKEN"], env["SLOWLANE_SECRET_KEY"], env["SLOWLANE_REDIS"]}, "[mine:token mine:secret-key cache:url]")
	same(t, []any{o["Secret/slowlane"], o["Secret/slowlane-redis"]}, "[<nil> <nil>]")
}

func TestAnyReleaseNameGivesValidNames(t *testing.T) {
	valid := regexp.MustCompile(`/[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	for _, release := range []string{"1.0", strings.Repeat("a", 53)} {
		for key := range render(t, release) {
			if !valid.MatchString(key) {
				t.Errorf("release %s has %s", release, key)
			}
		}
	}
}

func TestWrongValuesNameTheirKey(t *testing.T) {
	// Helm reports all that the schema refuses at once, and then the first broken rule.
	for _, wrong := range [][]string{
		{
			"worker.slot=4", "worker.slots=0", "worker.warm=-1", "api.replicas=two", "farm.maxTTL=4hours", "farm.maxCPURate=21", "farm.publicURL=lab.example",
			"browser.sandbox=off", "browser.warmCPU=500m", "browser.memoryLimitMB=100", "browser.seccompProfile=../x", "secrets.token=short",
			"secrets.redisPassword=with@signs/in/the/password", "redis.external.url=localhost:6379", "service.port=70000", "image.tag=a:b",
			"artifacts.persistence.size=big", "api.resources.limits.memory=1GB", "podSecurityContext.runAsUser=0", "ingress.host=https://x",
		},
		{"api.replicas=2"}, {"api.autoscaling.enabled=true"}, {"artifacts.s3.region=eu"}, {"worker.autoscaling.minReplicas=11"},
		{"ingress.enabled=true"}, {"browser.memoryRequestMB=4096"}, {"farm.maxTTL=0s"}, {"browser.warmFor=9s"},
		{"farm.siteCA=ca.pem"}, {"farm.siteCA=-----BEGIN CERTIFICATE----------END PRIVATE KEY-----"},
		{"redis.maxMemoryMB=2048"}, {"redis.resources.limits.memory=1024Mi"},
		{"redis.external.url=redis://a", "redis.external.existingSecret=b"}, {"secrets.existingSecret=a", "secrets.token=0123456789abcdef"},
	} {
		r := helm(t, "template", "slowlane", "slowlane", "--set", strings.Join(wrong, ","))
		for _, setting := range wrong {
			key, _, _ := strings.Cut(setting, "=")
			pattern := strings.ReplaceAll(key, ".", `([./]|': additional properties ')`) + `\b`
			if r.Code == 0 || !regexp.MustCompile(pattern).MatchString(r.Stderr) {
				t.Errorf("%s: exit %d: %s", setting, r.Code, r.Stderr)
			}
		}
	}
}
