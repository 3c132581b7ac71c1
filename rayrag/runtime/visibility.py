"""Whether every node sees the same files as the driver."""

import uuid
from collections.abc import Mapping

from rayrag.errors import UserError
from rayrag.runtime.cluster import live_nodes, on_every_node
from rayrag.storage.location import Location


def require_shared(out: Location | None, inputs: Mapping[str, Location]) -> None:
    """`inputs`: files that actors read, by the setting that names them. `out` is None if only the driver writes."""
    nodes = live_nodes()
    if len(nodes) == 1:
        return
    probes = {f"--out {out}": out / f".probe-{uuid.uuid4().hex}"} if out else {}
    files = {**probes, **inputs}

    def unseen() -> list[str]:
        try:
            return [name for name, file in files.items() if not file.is_file()]
        except OSError as error:
            return [f"the storage ({error})"]

    for probe in probes.values():
        probe.write_bytes(b"")
    try:
        replies = on_every_node(unseen)
    finally:
        for probe in probes.values():
            probe.delete()
    for node, names in replies.items():
        if names:
            raise UserError(
                f"the node at {nodes[node]['NodeManagerAddress']} cannot see {names[0]}. "
                "With several nodes, use a shared file system or an s3:// URI"
            )
