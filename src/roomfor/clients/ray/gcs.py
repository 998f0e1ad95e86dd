"""A client for Ray's GCS that needs only grpcio and protobuf."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # or gRPC prints its own account of a failure before ours

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from roomfor.clients.ray import settings
from roomfor.errors import InputError, SourceError

Message = Any  # an instance of a message in gcs.proto

TIMEOUT_SECONDS = 5.0
SERVICES = {
    "GetClusterResourceState": "autoscaler.AutoscalerStateService",
    "GetClusterStatus": "autoscaler.AutoscalerStateService",
    "ReportAutoscalingState": "autoscaler.AutoscalerStateService",
    "ReportClusterConfig": "autoscaler.AutoscalerStateService",
    "DrainNode": "autoscaler.AutoscalerStateService",
    "InternalKVGet": "InternalKVGcsService",
    "InternalKVPut": "InternalKVGcsService",
    "InternalKVKeys": "InternalKVGcsService",
    "CheckAlive": "NodeInfoGcsService",
    "GetAllNodeInfo": "NodeInfoGcsService",
    "GetTaskEvents": "TaskInfoGcsService",
    "GetAllActorInfo": "ActorInfoGcsService",
    "GetNamedActorInfo": "ActorInfoGcsService",
    "GetWorkerInfo": "WorkerInfoGcsService",
    "GetAllPlacementGroup": "PlacementGroupInfoGcsService",
    "GetAllJobInfo": "JobInfoGcsService",
}
_NOT_FOUND = 17
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", 512 * 2**20),  # Ray's own limit
    ("grpc.enable_http_proxy", 0),  # as in Ray: a company proxy cannot reach a cluster's private address
    ("grpc.max_reconnect_backoff_ms", 1000),  # notice at once when an outage ends
)


@cache
def _pool() -> Any:
    # A private pool built from descriptors works beside any protobuf version, and beside Ray's own classes.
    pool = descriptor_pool.DescriptorPool()
    compiled = descriptor_pb2.FileDescriptorSet.FromString(Path(__file__).with_name("gcs.binpb").read_bytes())
    pool.Add(compiled.file[0])
    return pool


@cache
def message_type(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"roomfor.ray.{name}"))


class Gcs:
    def __init__(self, address: str) -> None:
        self.address = settings.gcs_target(address)
        self._token = settings.token()
        self._tls = settings.tls_files()
        target = f"dns:///{self.address}"
        if self._tls is None:
            self._channel = grpc.insecure_channel(target, _CHANNEL_OPTIONS)
        else:
            self._channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(*self._tls), _CHANNEL_OPTIONS)

    def call(self, method: str, *, timeout: float = TIMEOUT_SECONDS, **fields: Any) -> Message:
        """Send METHODRequest(**fields), where nested messages may be dicts, and return METHODReply."""
        request = message_type(f"{method}Request")(**fields)
        send: Any = self._channel.unary_unary(f"/ray.rpc.{SERVICES[method]}/{method}")
        self._reread_token()
        headers = (("authorization", f"Bearer {self._token.value}"),) if self._token else ()
        try:
            reply = message_type(f"{method}Reply").FromString(send(request.SerializeToString(), timeout, headers))
        except grpc.RpcError as error:
            raise SourceError(self._explain(error, timeout)) from error
        if hasattr(reply, "status") and reply.status.code not in (0, _NOT_FOUND):
            raise SourceError(f"Ray at {self.address} refused {method}: {reply.status.message}")
        return reply

    def get(self, key: str, namespace: str = "") -> bytes | None:
        reply = self.call("InternalKVGet", key=key.encode(), namespace=namespace.encode())
        return None if reply.status.code == _NOT_FOUND else bytes(reply.value)

    def put(self, key: str, value: bytes, namespace: str = "") -> None:
        self.call("InternalKVPut", key=key.encode(), value=value, overwrite=True, namespace=namespace.encode())

    def close(self) -> None:
        self._channel.close()

    def _reread_token(self) -> None:
        """A token's file may be replaced at any time. While it is missing or empty, the last token is the best bet."""
        with suppress(InputError, OSError):
            self._token = settings.token() or self._token

    def _explain(self, error: grpc.RpcError, timeout: float) -> str:
        ray, code, details = f"Ray at {self.address}", error.code(), error.details() or ""
        if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
            refused = f"refused the token from {self._token.origin}" if self._token else "needs a token"
            return (
                f"{ray} {refused}. Copy the head's ~/.ray/auth_token here, or set RAY_AUTH_TOKEN or "
                "RAY_AUTH_TOKEN_PATH, with RAY_AUTH_MODE=token."
            )
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            return f"{ray} did not answer within {timeout:g} s. Check the address, the firewall and the head's load."
        if code is grpc.StatusCode.UNIMPLEMENTED:
            return f"{self.address} is not a Ray GCS that roomfor can read. Give the head's own port, usually 6379."
        if code is not grpc.StatusCode.UNAVAILABLE:
            return f"{ray} failed ({code.name}): {details}"
        if "refused" in details.lower():
            return f"Cannot reach {ray}: connection refused. Check that the head is running, and the port."
        if "resol" in details.lower() or "unreachable" in details.lower():
            return f"Cannot reach {ray}: no such host, or no route to it. Check the address."
        if self._tls:
            return f"Cannot reach {ray} over TLS. Check that it uses TLS, and the RAY_TLS_* certificates."
        return (
            f"Cannot reach {ray}: the connection was closed. Check that this is the GCS's port; "
            "if the cluster uses TLS, set RAY_USE_TLS=1 and the RAY_TLS_* files."
        )
