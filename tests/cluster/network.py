"""Hosts on one machine. Each has its own network, name, disk and shared memory, and one cable to a switch.

The switch is a thread that passes IP packets between TUN devices, since not every kernel has netem. It delays them,
counts them, and drops those of a host that is cut off, without a word to either side.
"""

import collections
import contextlib
import ctypes
import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

UNSHARE = ["unshare", "--net", "--uts", "--mount", "--ipc"]
TUNSETIFF, IFF_TUN, IFF_NO_PI, CLONE_NEWNET = 0x400454CA, 0x1, 0x1000, 0x40000000
SUBNET = "192.0.2"  # reserved for examples


def can_make_hosts():
    try:
        return subprocess.run([*UNSHARE, "ip", "tuntap", "add", "mode", "tun"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


class Host:
    """Sees its own `folder/name` as `folder/disk`, and `folder/hosts` as /etc/hosts."""

    def __init__(self, folder, name, number):
        self.name, self.address = name, f"{SUBNET}.{number}"
        self.disk, self.home = folder / name, folder / "disk"
        self.is_cut_off = False
        self.sent_bytes = self.sent_packets = 0
        (self.disk / "tmp").mkdir(parents=True)
        self.home.mkdir(exist_ok=True)
        with open(folder / "hosts", "a") as hosts:
            hosts.write(f"{self.address} {name}\n")
        # It lasts until its stdin closes.
        boot = """set -e; hostname "$1"; mount --bind "$2" "$3"; mount --bind "$4" /etc/hosts
                  mount -t tmpfs shm /dev/shm; mount -t tmpfs run /run; ip link set lo up; echo up; exec cat"""
        command = [*UNSHARE, "sh", "-c", boot, "boot", name, self.disk, self.home, folder / "hosts"]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline() == b"up\n"
        self.namespace = os.readlink(f"/proc/{self.holder.pid}/ns/net")
        with ThreadPoolExecutor(1) as visitor:
            self.cable = visitor.submit(self.plug_in).result()
        setup = f"ip address add {self.address}/24 dev net0 && ip link set net0 mtu 60000 up"
        subprocess.run(self.command("sh", "-c", setup), check=True)

    def plug_in(self):
        """Moves the calling thread to this host's network for good."""
        with open(f"/proc/{self.holder.pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
        cable = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(cable, TUNSETIFF, struct.pack("16sH22x", b"net0", IFF_TUN | IFF_NO_PI))
        return cable

    def command(self, *words):
        """With a fresh environment, as after a login."""
        enter = ["nsenter", f"--target={self.holder.pid}", "--net", "--uts", "--mount", "--ipc"]
        environment = [f"PATH={os.environ['PATH']}", f"HOME={self.home}", f"TMPDIR={self.home}/tmp"]
        return [*enter, "env", "-i", "-C", str(self.home), *environment, "CUDA_VISIBLE_DEVICES=", *map(str, words)]

    def processes(self):
        """The name of each that runs here, by its id."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if os.readlink(folder / "ns/net") == self.namespace and int(folder.name) != self.holder.pid:
                    found[int(folder.name)] = (folder / "comm").read_text().strip()
            except OSError:  # it has ended
                pass
        return found

    def close(self):
        for process in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        self.holder.communicate()
        os.close(self.cable)


class Network:
    def __init__(self, folder, names, delay=0.0):
        """`delay` is in seconds, each way."""
        (folder / "hosts").write_text("127.0.0.1 localhost\n")
        self.hosts = [Host(folder, name, number + 1) for number, name in enumerate(names)]
        self.delay, self.is_open = delay, True
        self.switch = threading.Thread(target=self.pass_packets, daemon=True)
        self.switch.start()
        # In place of ssh.
        self.agent = folder / "agent"
        logins = {host.name: host.command("sh", "-c") for host in self.hosts}
        login = f"os.execvp('nsenter', [*{logins}[sys.argv[1]], ' '.join(sys.argv[2:])])"
        self.agent.write_text(f"#!{sys.executable}\nimport os, sys\n{login}\n")
        self.agent.chmod(0o755)

    def pass_packets(self):
        by_cable = {host.cable: host for host in self.hosts}
        by_address = {bytes(map(int, host.address.split("."))): host for host in self.hosts}
        under_way = collections.deque()
        while self.is_open:
            pause = max(under_way[0][0] - time.monotonic(), 0) if under_way else 0.1
            for cable in select.select(list(by_cable), [], [], pause)[0]:
                packet, sender = os.read(cable, 65536), by_cable[cable]
                receiver = by_address.get(packet[16:20]) if packet[0] >> 4 == 4 else None
                if receiver and not sender.is_cut_off and not receiver.is_cut_off:
                    sender.sent_bytes += len(packet)
                    sender.sent_packets += 1
                    under_way.append((time.monotonic() + self.delay, receiver.cable, packet))
            while under_way and under_way[0][0] <= time.monotonic():
                os.write(*under_way.popleft()[1:])

    def mpirun(self, hosts, *words):
        """Starts on the first of `hosts`, with a rank for each."""
        options = ["--allow-run-as-root", "--bind-to", "none", "--host", ",".join(host.name for host in hosts)]
        options += ["--mca", "plm_rsh_agent", self.agent, "--mca", "mpi_yield_when_idle", 1]
        options += ["--mca", "btl", "self,vader,tcp", "--mca", "btl_tcp_if_include", "net0"]
        return hosts[0].command(
            "timeout", "-k", 5, 120, "mpirun", *options, "--mca", "oob_tcp_if_include", "net0", *words
        )

    def close(self):
        self.is_open = False
        self.switch.join()
        for host in self.hosts:
            host.close()
