#!/usr/bin/env bash
# Runs COMMAND beside a real Kubernetes of one node, which has the images in IMAGES.tar.
#
#   scripts/with-kube.sh IMAGES.tar COMMAND [ARG...]
#
# The node and COMMAND share private network, mount, cgroup and PID namespaces:
# nothing in them reaches another machine, and all of it ends with COMMAND.
# IMAGES.tar comes from docker save, and holds slowlane-test/pause:1, which sleeps.
#
# COMMAND gets KUBECONFIG and SLOWLANE_TEST_KUBECONFIG, SLOWLANE_TEST_NODE_IP (where
# pods reach its servers) and SLOWLANE_TEST_NODE_DIR (which has kubelet/ and log/).
# It needs root and cgroup v1. Nothing enforces NetworkPolicy or provisions volumes.
set -euo pipefail
fail() { echo "with-kube: $*" >&2 && exit 1; }

if [ "${1:-}" != --inside ]; then
  [ $# -ge 2 ] || fail "usage: $0 IMAGES.tar COMMAND [ARG...]"
  [ "$(id -u)" = 0 ] || fail "a node needs root"
  [ -d /sys/fs/cgroup/memory ] || fail "this script sets up cgroup v1 only, and this machine has v2"
  for program in containerd ctr runc etcd kube-{apiserver,controller-manager,scheduler,proxy} kubelet kubectl dnsmasq iptables ip openssl /usr/lib/cni/bridge; do
    command -v $program >/dev/null || fail "$program is missing; scripts/setup.sh kube installs it"
  done
  dir=$(mktemp -d /var/tmp/slowlane-node.XXXXXX)
  trap 'rm -rf "$dir"' EXIT
  unshare --net --mount --cgroup --pid --mount-proc --fork --kill-child "$0" --inside "$dir" "$@"
  exit
fi

dir=$2 images=$3 && shift 3
node_ip=10.244.0.1
mkdir "$dir"/{log,cni,hosts,sysctl}
export KUBECONFIG=$dir/kubeconfig KUBECACHEDIR=$dir/cache
export SLOWLANE_TEST_KUBECONFIG=$KUBECONFIG SLOWLANE_TEST_NODE_IP=$node_ip SLOWLANE_TEST_NODE_DIR=$dir
unset "${!HELM_KUBE@}" HELM_NAMESPACE {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

daemon() { "$@" >"$dir/log/$1" 2>&1 & }

patiently() {
  local deadline=$((SECONDS + 300))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { tail -n 8 "$dir"/log/* >&2 && fail "gave up on: $*"; }
    sleep 2
  done
}

# What the node's parts would change for the whole machine, they change in copies.
isolate() {
  mount -t tmpfs none /run
  mount -t tmpfs none /sys/fs/cgroup
  local controllers name setting
  while IFS=: read -r _ controllers _; do
    for name in ${controllers//,/ }; do
      mkdir "/sys/fs/cgroup/${name#name=}"
      mount -t cgroup -o "${controllers/#name=/none,name=}" none "/sys/fs/cgroup/${name#name=}"
    done
  done </proc/self/cgroup
  local -A wanted=([vm/overcommit_memory]=1 [vm/panic_on_oom]=0 [kernel/panic]=10 [kernel/panic_on_oops]=1
    [kernel/keys/root_maxkeys]=1000000 [kernel/keys/root_maxbytes]=25000000)
  for setting in "${!wanted[@]}"; do
    echo "${wanted[$setting]}" >"$dir/sysctl/${setting##*/}"
    mount --bind "$dir/sysctl/${setting##*/}" "/proc/sys/$setting"
  done
  mount --make-rshared /
}

start_network() {
  ip -batch - <<END
link set lo up
link add pods up type bridge
address add $node_ip/24 dev pods
route add default dev pods
END
  cat >"$dir/cni/pods.conflist" <<END
{"name": "pods", "cniVersion": "0.4.0", "plugins": [{
  "type": "bridge", "bridge": "pods", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "${node_ip%.*}.0/24", "dataDir": "$dir/addresses"}}]}
END
}

start_runtime() {
  cat >"$dir/containerd.toml" <<END
version = 2
root = "$dir/containerd"
[plugins."io.containerd.grpc.v1.cri"]
  restrict_oom_score_adj = true
  sandbox_image = "docker.io/slowlane-test/pause:1"
  cni = {conf_dir = "$dir/cni", bin_dir = "/usr/lib/cni"}
END
  daemon containerd --config "$dir/containerd.toml"
  patiently ctr version
  ctr --namespace k8s.io images import "$images" >/dev/null
}

start_control_plane() {
  local token key=$dir/accounts.key
  token=$(openssl rand -hex 24)
  echo "$token,tester,tester,system:masters" >"$dir/users.csv"
  openssl ecparam -name prime256v1 -genkey -noout -out "$key"
  cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://$node_ip:6443", certificate-authority: "$dir/tls/apiserver.crt"}}]
users: [{name: test, user: {token: "$token"}}]
END
  chmod 600 "$KUBECONFIG"
  daemon etcd --data-dir "$dir/etcd" --unsafe-no-fsync
  daemon kube-apiserver --advertise-address $node_ip --cert-dir "$dir/tls" --etcd-servers http://127.0.0.1:2379 \
    --authorization-mode RBAC --token-auth-file "$dir/users.csv" --service-cluster-ip-range 10.96.0.0/24 \
    --service-account-issuer https://kubernetes.default.svc --service-account-{key,signing-key}-file="$key" \
    --kubelet-preferred-address-types InternalIP --enable-admission-plugins OwnerReferencesPermissionEnforcement
  patiently kubectl get --raw /readyz
  # On a busy machine the node may be silent for long, and is not dead.
  daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --node-monitor-grace-period 10m \
    --root-ca-file "$dir/tls/apiserver.crt" --service-account-private-key-file "$key"
  daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false
}

start_node() {
  cat >"$dir/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Only the namespace's own processes can reach it.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [$node_ip]
clusterDomain: cluster.local
resolvConf: ""
podLogsDir: $dir/pod-logs
# The machine's cgroups, swap, disk and OOM scores are not the node's to manage.
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 100Mi}
makeIPTablesUtilChains: false
END
  daemon kubelet --kubeconfig "$KUBECONFIG" --config "$dir/kubelet.yaml" --root-dir "$dir/kubelet" --cert-dir "$dir/kubelet-tls" \
    --hostname-override node --node-ip $node_ip
  # Without masquerading, an answer would cross the bridge and miss the Service's translation.
  daemon kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override node --masquerade-all --conntrack-max-per-core 0 --oom-score-adj 0
}

# dnsmasq stands in for cluster DNS, and knows the Services and nothing else.
name_services() {
  while true; do
    kubectl get services --all-namespaces --watch \
      --output 'jsonpath={.spec.clusterIP} {.metadata.name}.{.metadata.namespace}.svc.cluster.local{"\n"}' |
      while read -r address name; do
        [ "$address" = None ] || echo "$address $name" >"$dir/hosts/$name"
      done || sleep 1
  done
}

isolate
start_network
start_runtime &
importing=$!
start_control_plane
wait $importing
start_node
daemon name_services
daemon dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/ --hostsdir="$dir/hosts" \
  --bind-interfaces --listen-address=$node_ip
patiently kubectl wait node/node --for condition=Ready --timeout 30s
patiently kubectl get serviceaccount default
"$@"
