"""What only Kubernetes has."""

from roomfor.model.constraints import Taint
from roomfor.model.node_pools import NodeAutoscaling
from roomfor.model.record import Count, NonNegative, Record
from roomfor.model.resources import NOTHING, Resources

CORDON = Taint("node.kubernetes.io/unschedulable")


class Rollout(Record, frozen=True):
    """A rolling update that keeps its old pods until more new ones are ready."""

    old_pods: tuple[str, ...]
    max_unavailable: Count | None = None  # at which it would give up one more. None: the Deployment was not read


class PendingPod(Record, frozen=True):
    preempts: bool = False  # it may evict pods of lower priority
    nominated: str | None = None  # the node on which the scheduler is making room for it
    ignored: bool = False  # something unknown keeps it from starting, so it takes no room from other pods
    imminent: bool = False  # it is held only for moments, and will then compete for room that comes free
    waiters: tuple[str, ...] = ()  # running pods that get nowhere without it: its driver, leader or fellow workers
    rollout: Rollout | None = None
    replica: Count | None = None  # as in BoundPod


class Budget(Record, frozen=True):
    """A PodDisruptionBudget."""

    name: str
    allowed: Count = 0  # how many of its pods may be stopped now


class BoundPod(Record, frozen=True, gc=False):
    fixed: bool = False  # it is part of its node: a DaemonSet's pod, or a static one
    critical: bool = False  # the cluster depends on it, so no remedy stops it
    leaving: bool = False  # it is terminating
    stuck: bool = False  # it holds its room, but fails to start or keeps crashing
    budget: Budget | None = None
    # The largest size at which its owner can be without it. None: it goes only with all of the owner's pods.
    gone_at: Count | None = None
    replica: Count | None = None  # the index of its group, where each of its owner's replicas is a group of pods
    autoscaler: str | None = None  # the HorizontalPodAutoscaler that would undo a change of its owner's size
    overdue_seconds: NonNegative | None = None  # since it should have ended, if it is stuck in terminating
    shared_cards: tuple[str, ...] = ()  # each comes free only once all the pods that share it have ended


class Namespace(Record, frozen=True):
    """What a namespace's LimitRanges fill in for a container, and what they and its quotas insist on."""

    requests: Resources = NOTHING
    limits: Resources = NOTHING
    least: Resources = NOTHING
    required: tuple[str, ...] = ()  # resources that every container must name


class PriorityClass(Record, frozen=True):
    name: str
    value: int
    preempts: bool = True


class KubernetesCluster(Record, frozen=True):
    priority_classes: tuple[PriorityClass, ...] = ()  # the default one is also under the empty name
    context: str | None = None  # of the kubeconfig that it was read with, so that a command goes to this cluster
    autoscaling: NodeAutoscaling | None = None  # set at any sign of something that adds nodes for pending pods


NO_PENDING_POD = PendingPod()
NO_BOUND_POD = BoundPod()
NO_NAMESPACE = Namespace()
NO_KUBERNETES_CLUSTER = KubernetesCluster()
