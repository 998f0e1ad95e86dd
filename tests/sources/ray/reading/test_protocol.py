import subprocess
import sys

import pytest
from google.protobuf.descriptor import FieldDescriptor

from roomfor.clients.ray import gcs
from tests.support import ROOT


def same_on_the_wire(ours, rays):
    for field in ours.fields:
        theirs = rays.fields_by_name[field.name]
        kind = FieldDescriptor.TYPE_INT32 if theirs.type == FieldDescriptor.TYPE_ENUM else theirs.type
        assert (field.number, field.type, field.is_repeated) == (theirs.number, kind, theirs.is_repeated), (
            field.full_name
        )
        if field.message_type:
            same_on_the_wire(field.message_type, theirs.message_type)


@pytest.mark.parametrize("method", gcs.SERVICES)
def test_field_numbers_and_types_are_rays(method):
    from ray.core.generated import autoscaler_pb2, gcs_service_pb2  # noqa: F401

    rays = autoscaler_pb2.DESCRIPTOR.pool.FindMethodByName(f"ray.rpc.{gcs.SERVICES[method]}.{method}")
    same_on_the_wire(gcs.message_type(f"{method}Request").DESCRIPTOR, rays.input_type)
    same_on_the_wire(gcs.message_type(f"{method}Reply").DESCRIPTOR, rays.output_type)


def test_compiled_descriptors_match_the_proto_file(tmp_path):
    folder = ROOT / "src/roomfor/clients/ray"
    compile_ = [sys.executable, "-m", "grpc_tools.protoc", f"-I{folder}", f"--descriptor_set_out={tmp_path}/out"]
    subprocess.run([*compile_, "gcs.proto"], check=True)
    assert (tmp_path / "out").read_bytes() == (folder / "gcs.binpb").read_bytes(), "run `make generated`"
