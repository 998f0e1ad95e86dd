#!/bin/bash
# kubelet.sh FOLDER KUBELET KUBECONFIG CA
# Runs containerd and a kubelet, as process 1 of new namespaces for processes, mounts and cgroups. So every container
# ends with it, and the machine's own settings stay as they are. tests/rigs/kubelet.py starts it.
set -euo pipefail
folder=$1 kubelet=$2 kubeconfig=$3 ca=$4

mount -t tmpfs none /sys/fs/cgroup
for controller in $CONTROLLERS; do
  mkdir "/sys/fs/cgroup/$controller"
  mount -t cgroup -o "${controller/systemd/none,name=systemd}" none "/sys/fs/cgroup/$controller"
done
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
# The kubelet insists on these values, so it is shown files that have them.
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
  echo "${setting#*=}" >"$folder/${setting//\//.}"
  mount --bind "$folder/${setting//\//.}" "/proc/sys/${setting%=*}"
done
mkdir -p "$folder"/{cni,log,lib}
mount -t tmpfs none /run
mount --bind "$folder/log" /var/log
mount --bind "$folder/lib" /var/lib
mount --make-rshared /

cat >"$folder/cni/10-rig.conflist" <<END
{"cniVersion": "0.4.0", "name": "rig", "plugins": [{"type": "bridge", "bridge": "rig0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "${NODE_ADDRESS%.*}.0/24"}}]}
END
cat >"$folder/containerd.toml" <<END
version = 2
root = "$folder/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "$folder/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "rig.local/base:latest"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
disable_apparmor = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$folder/cni"}
END
cat >"$folder/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $NODE_ADDRESS
healthzPort: 0
authentication: {anonymous: {enabled: false}, x509: {clientCAFile: $ca}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix://$folder/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
failCgroupV1: false
makeIPTablesUtilChains: false
clusterDNS: [$NODE_ADDRESS]
clusterDomain: cluster.local
resolvConf: ""
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END

containerd --config "$folder/containerd.toml" >"$folder/containerd.log" 2>&1 &
ctr() { command ctr --address "$folder/containerd.sock" --namespace k8s.io "$@"; }
until ctr version >/dev/null 2>&1; do sleep 0.3; done
for image in $IMAGES; do ctr images import "$image"; done
"$kubelet" --config "$folder/kubelet.yaml" --kubeconfig "$kubeconfig" --hostname-override node1 --node-ip "$NODE_ADDRESS" \
  --root-dir "$folder/kubelet" --cert-dir "$folder/pki" &
wait $!
