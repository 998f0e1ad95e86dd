"""Stand-ins for the SDKs of Azure and GCP, under Ray's real providers. Written from the clouds' API references."""

import contextlib
import copy
import sys
from types import SimpleNamespace as Object
from unittest import mock

_AZURE_MODULES = ("", ".common", ".common.credentials", ".core", ".identity", ".mgmt", ".mgmt.compute", ".mgmt.network")
_AZURE_MODULES += (".mgmt.resource", ".mgmt.resource.resources", ".mgmt.resource.deployments")
_AZURE_MODULES += (".mgmt.resource.deployments.models",)
_BOUND_TO_THE_STAND_INS = (
    "ray.autoscaler._private._azure",
    "ray.autoscaler._private.gcp",
    "roomfor.providers.node_provider.azure",
    "roomfor.providers.node_provider.gcp",
)


class HttpResponseError(Exception):
    def __init__(self, code):
        cause = Object(code=code, message="no room in this zone", details=[])
        self.status_code, self.error = 200, Object(code="DeploymentFailed", message="see details", details=[cause])


class HttpError(Exception):
    pass


@contextlib.contextmanager
def _with_modules(modules):
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in [name for name in sys.modules if name in modules or name.startswith(_BOUND_TO_THE_STAND_INS)]:
            del sys.modules[name]


def _operation(error=None):
    return mock.Mock(wait=mock.Mock(side_effect=error))


class Azure:
    """With `refusal` set, a deployment leaves machines that never run, and a start fails."""

    provider = "type: azure, location: l, resource_group: g, subscription_id: s, use_internal_ips: true"
    provider += ", unique_id: u, msi: m, nsg: n, subnet: s"
    node_config = "{azure_arm_parameters: {vmSize: Standard_D2s_v3}}"

    def __init__(self):
        self.machines, self.refusal = {}, None

    def states(self):
        return sorted(
            {"deallocated": "stopped"}.get(each.power, each.power) or "failed" for each in self.machines.values()
        )

    @contextlib.contextmanager
    def installed(self):
        modules = {f"azure{name}": mock.MagicMock() for name in _AZURE_MODULES}
        modules["azure.core.exceptions"] = Object(HttpResponseError=HttpResponseError, ResourceNotFoundError=KeyError)
        modules["azure.mgmt.compute"].ComputeManagementClient.return_value.virtual_machines = self
        interface = Object(ip_configurations=[Object(private_ip_address=None)])
        modules[
            "azure.mgmt.network"
        ].NetworkManagementClient.return_value.network_interfaces.get.return_value = interface
        modules["azure.mgmt.resource.deployments"].DeploymentsMgmtClient.return_value.deployments = self
        with _with_modules(modules):
            from ray.autoscaler._private._azure import node_provider

            node_provider.get_cloud_from_metadata_requests = lambda: "azure"  # or it asks the network
            yield self

    def begin_create_or_update(self, resource_group_name, deployment_name, parameters):
        given = {key: each["value"] for key, each in parameters["properties"]["parameters"].items()}
        for name in (f"{deployment_name}{number}" for number in range(given["vmCount"])):
            self.machines[name] = Object(
                name=name,
                tags=dict(given["vmTags"]),
                power=None if self.refusal else "running",
                provisioning_state="Failed" if self.refusal else "Succeeded",
                network_profile=Object(network_interfaces=[Object(id=f"/{name}-nic")]),
                storage_profile=None,
            )
        return _operation(self.refusal and HttpResponseError(self.refusal))

    def list(self, resource_group_name):
        return copy.deepcopy([*self.machines.values()])

    def get(self, resource_group_name, vm_name):
        return self.machines[vm_name]

    def instance_view(self, resource_group_name, vm_name):
        machine = self.machines[vm_name]
        codes = [f"ProvisioningState/{machine.provisioning_state.lower()}"]
        codes += [f"PowerState/{machine.power}"] if machine.power else []
        return Object(as_dict=lambda: {"statuses": [{"code": code} for code in codes]})

    def begin_update(self, resource_group_name, vm_name, parameters):
        self.machines[vm_name].tags = dict(parameters["tags"])
        return _operation()

    def begin_start(self, resource_group_name, vm_name):
        if not self.refusal:
            self.machines[vm_name].power = "running"
        return _operation(self.refusal and HttpResponseError(self.refusal))

    def begin_deallocate(self, resource_group_name, vm_name):
        self.machines[vm_name].power = "deallocated"
        return _operation()

    def begin_delete(self, resource_group_name, vm_name):
        del self.machines[vm_name]
        return _operation()


class Gcp:
    """Compute Engine and the TPU API in one. A listing has one machine to a page."""

    provider = "type: gcp, project_id: p, availability_zone: z, cache_stopped_nodes: true"
    node_config = "{machineType: n1-standard-2}"

    def __init__(self):
        self.machines, self.refusal, self._http = {}, None, mock.Mock()

    def states(self):
        words = {"RUNNING": "running", "READY": "running", "TERMINATED": "stopped", "STOPPED": "stopped"}
        return sorted(words[each.get("status") or each["state"]] for each in self.machines.values())

    @contextlib.contextmanager
    def installed(self):
        names = ("googleapiclient", "googleapiclient.discovery", "httplib2", "google_auth_httplib2")
        modules = {name: mock.MagicMock() for name in names} | {"googleapiclient.errors": Object(HttpError=HttpError)}
        with _with_modules(modules):
            from ray.autoscaler._private.gcp import node_provider

            node_provider.construct_clients_from_provider_config = lambda _: (None, None, self, self)
            yield self

    def _itself(self):
        return self

    instances = projects = locations = nodes = _itself

    def operations(self):
        return Object(get=lambda operation=None, name=None, **_: _reply(self._outcomes[operation or name]))

    zoneOperations = operations

    @property
    def _outcomes(self):
        failure = {"errors": [{"code": self.refusal, "message": "no room in this zone"}]}
        return {"done": {"status": "DONE", "response": {}}, "refused": {"error": failure}}

    def list(self, parent=None, pageToken=0, **_):
        found = [each for each in self.machines.values() if ("state" in each) == bool(parent)][pageToken:]
        page = {"nodes" if parent else "items": found[:1]}
        return _reply(page | ({"nextPageToken": pageToken + 1} if found[1:] else {}))

    def get(self, instance=None, name=None, **_):
        return _reply(self.machines[instance or name])

    def insert(self, body, **_):
        return self._add(body | {"status": "RUNNING", "labelFingerprint": "f"})

    def create(self, parent, body, nodeId):
        hosts = int(body["acceleratorType"].rpartition("-")[2]) // 8
        return self._add(
            body | {"name": f"{parent}/nodes/{nodeId}", "state": "READY", "networkEndpoints": [{}] * hosts}
        )

    def setLabels(self, instance, body, **_):
        return self._change(instance, labels=body["labels"])

    def patch(self, name, body, **_):
        return self._change(name, labels=body["labels"])

    def stop(self, instance=None, name=None, **_):
        return self._change(instance, status="TERMINATED") if instance else self._change(name, state="STOPPED")

    def start(self, instance=None, name=None, **_):
        if self.refusal:
            return _reply({"name": "refused"})
        return self._change(instance, status="RUNNING") if instance else self._change(name, state="READY")

    def delete(self, instance=None, name=None, **_):
        del self.machines[instance or name]
        return _reply({"name": "done"})

    def _add(self, machine):
        if not self.refusal:
            self.machines[machine["name"]] = machine
        return _reply({"name": "refused" if self.refusal else "done"})

    def _change(self, machine, **fields):
        self.machines[machine] |= fields
        return _reply({"name": "done"})


def _reply(value):
    return Object(execute=lambda **_: copy.deepcopy(value))
