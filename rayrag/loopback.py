"""Addresses on this machine."""

import ipaddress
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def unproxied(url: str) -> dict[str, None]:
    """httpx's `mounts`. HTTP_PROXY would carry the texts and the key off the machine, and miss a server on it."""
    host = urlsplit(url).hostname or ""
    return {f"all://[{host}]" if ":" in host else f"all://{host}": None} if is_loopback(host) else {}
