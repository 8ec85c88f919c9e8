"""Whatever the job serves, it serves on loopback alone. Its downloads still reach the network."""

import contextlib
import os
import struct
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address

import psutil

from torchmend.launch.sandbox import kernel
from torchmend.launch.sandbox.calls import Call

CALLS = ("bind", "listen", "connect")
_INET, _INET6 = 2, 10
_PLACE = {_INET: slice(4, 8), _INET6: slice(8, 24)}  # where a sockaddr holds the host
_DOMAIN, _ONLY_V6 = (1, 39), (41, 26)  # socket options


@contextlib.contextmanager
def _socket(call: Call) -> Iterator[int]:
    descriptor = kernel.borrow_file(call.process(), call.number(0))
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _loopback(call: Call, family: int) -> bytes:
    """A socket for both families is given 127.0.0.1, which is where its clients look."""
    if family == _INET:
        return IPv4Address("127.0.0.1").packed
    with contextlib.suppress(OSError), _socket(call) as descriptor:
        if kernel.socket_option(descriptor, *_ONLY_V6):
            return IPv6Address("::1").packed
    return IPv6Address("::ffff:127.0.0.1").packed


def _host(packed: bytes) -> IPv4Address | IPv6Address:
    host = ip_address(packed)
    return getattr(host, "ipv4_mapped", None) or host


def _was_moved(host: IPv4Address | IPv6Address, port: int) -> bool:
    """Tells whether that is this machine's address for a server of the job, which is on loopback instead."""
    own = {one.address.partition("%")[0] for addresses in psutil.net_if_addrs().values() for one in addresses}
    if str(host) not in own:
        return False
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if any(one.status == "LISTEN" and one.laddr.port == port for one in process.net_connections()):
                return True
    return False


def confine(call: Call) -> None:
    """Changes the address in the caller's memory, before the kernel reads it."""
    if call.name == "listen":  # a socket that was never bound would take every interface
        with contextlib.suppress(OSError), _socket(call) as descriptor:
            if (family := kernel.socket_option(descriptor, *_DOMAIN)) in _PLACE:
                fresh = bytearray(struct.pack("=H26x", family))
                fresh[_PLACE[family]] = _loopback(call, family)
                kernel.bind_socket(descriptor, bytes(fresh))
        return
    address = bytearray(call.read(1, min(max(call.number(2), 0), 28)))
    family = int.from_bytes(address[:2], "little")
    if family not in _PLACE or len(address) < _PLACE[family].stop:
        return
    host, port = _host(bytes(address[_PLACE[family]])), int.from_bytes(address[2:4], "big")
    if host.is_loopback:
        return
    if call.name == "connect":
        is_ours = _was_moved(host, port)
    else:  # a name resolver binds a datagram socket to no port, and must still reach its server
        socket = f"/proc/{call.thread}/fd/{call.number(0)}"
        is_ours = bool(port) or os.getxattr(socket, "system.sockprotoname").startswith((b"TCP", b"MPTCP"))
    if is_ours:
        address[_PLACE[family]] = _loopback(call, family)
        call.write(1, bytes(address))
