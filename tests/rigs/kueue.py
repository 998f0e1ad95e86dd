"""The real Kueue controller, with its webhooks for Jobs and its own kinds, on a control plane."""

import base64
import json

import yaml

from tests.rigs.ray import free_port
from tests.support import ROOT, require

HOME = ROOT / ".rigs" / "kueue"
# It reads the certificate for its metrics from a fixed path, so it gets an /etc of its own.
_OWN_ETC = 'mount -t tmpfs etc /etc && mkdir -p /etc/kueue/metrics && ln -s "$0" /etc/kueue/metrics/certs && exec "$@"'


def start_kueue(plane, **settings):
    require((HOME / "bin" / "kueue").exists(), "Kueue: run tests/rigs/install_kueue.sh")
    health, webhook = free_port(), free_port()
    plane.kubectl("apply", "--server-side", "-f", HOME / "config/components/crd/bases")
    plane.wait_for_definitions()
    for name in ("tls.crt", "tls.key"):
        (plane.folder / name).symlink_to(plane.folder / "tls.pem")
    config = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": f"127.0.0.1:{health}"},
        "metrics": {"bindAddress": f"127.0.0.1:{free_port()}"},
        "webhook": {"host": "127.0.0.1", "port": webhook, "certDir": str(plane.folder)},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
        "integrations": {"frameworks": ["batch/job"]},
        "clientConnection": {"qps": 1000, "burst": 1000},
        **settings,
    }
    (plane.folder / "kueue.yaml").write_text(json.dumps(config))
    gates = "VisibilityOnDemand=false,AdmissionGatedBy=true"
    kueue = [HOME / "bin/kueue", "--config", plane.folder / "kueue.yaml", "--feature-gates", gates]
    plane.start("kueue", ["unshare", "-rm", "sh", "-c", _OWN_ETC, plane.folder, *kueue])
    plane.wait_for("kueue", lambda: plane.answers(f"http://127.0.0.1:{health}/readyz"))
    authority = base64.b64encode(plane.ca.read_bytes()).decode()
    for hooks in filter(None, yaml.safe_load_all((HOME / "config/components/webhook/manifests.yaml").read_text())):
        hooks["webhooks"] = [
            hook
            | {
                "clientConfig": {
                    "url": f"https://127.0.0.1:{webhook}{hook['clientConfig']['service']['path']}",
                    "caBundle": authority,
                }
            }
            for hook in hooks["webhooks"]
            if hook["rules"][0]["apiGroups"][0] in ("batch", "kueue.x-k8s.io")
        ]
        plane.create(hooks)
