"""Every Serve replica opens a gRPC port on all interfaces, and Ray has no setting for that."""

import ray
from ray._common.network_utils import build_address
from ray._common.tls_utils import add_port_to_grpc_server
from ray.serve._private import replica


def confine_replica() -> None:
    """From a deployment's constructor: the port then opens on the node's address, which is loopback if embedded."""
    own = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, own)
