"""Small replies, written as a ResourceManager writes them."""

import json

from roomfor.core.decide import decide
from roomfor.documents import Document
from roomfor.sources.files import read_documents


def size(mb=0, cores=0, gpus=None):
    typed = {"resourceInformations": {"resourceInformation": [{"name": "yarn.io/gpu", "value": gpus}]}}
    return {"memory": mb, "vCores": cores} | ({} if gpus is None else typed)


def node(name, free, used=None, **more):
    return {"id": name, "state": "RUNNING", "availableResource": free, "usedResource": used or size()} | more


def nodes(*listed):
    return {"nodes": {"node": list(listed)}}


def leaf(name="default", percent=100, most=100, **more):
    return {"queueName": name, "absoluteCapacity": percent, "absoluteMaxCapacity": most} | more


def capacity(*queues):
    return {"scheduler": {"schedulerInfo": {"type": "capacityScheduler", "queues": {"queue": list(queues)}}}}


def app(number, asks=None, count=1, containers=1, **more):
    """With no container yet, what it asks for is its master."""
    requests = [{"resourceName": "*", "capability": asks, "numContainers": count}] if asks else []
    state = "RUNNING" if containers else "ACCEPTED"
    fields = {"id": f"application_1_{number}", "user": "ann", "queue": "default", "state": state}
    return fields | {"runningContainers": containers, "resourceRequests": requests} | more


def apps(*listed):
    return {"apps": {"app": list(listed)}}


def read(*replies):
    documents = [Document(f"reply{n}.json", json.dumps(reply).encode()) for n, reply in enumerate(replies)]
    return decide(read_documents(documents), "fast")
