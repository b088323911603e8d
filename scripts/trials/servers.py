"""Real S3, HDFS and YARN servers for the trials, on loopback and with dummy keys.

They need `mvn` and SeaweedFS's `weed` (conda-forge has it) on the PATH.
"""

import json
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from pyspark.find_spark_home import _find_spark_home

from scripts.trials.workload import QUICK_JVM

HOST, KEY, REGION = "127.0.0.1", "dummy", "us-east-1"
SPARK_JARS = Path(_find_spark_home(), "jars")
_VERSION = next(SPARK_JARS.glob("hadoop-client-api-*")).stem.rpartition("-")[2]  # of Spark's Hadoop
S3_CLIENT = [
    f"org.apache.hadoop:hadoop-aws:{_VERSION}",
    "org.xerial:sqlite-jdbc:3.46.1.3",
    "software.amazon.awssdk:url-connection-client:2.29.52",
]
_HADOOP = [
    f"org.apache.hadoop:hadoop-client-minicluster:{_VERSION}",
    "org.bouncycastle:bcpkix-jdk18on:1.82",
    "org.glassfish.jaxb:jaxb-runtime:2.3.9",
]
_ADDRESSES = {
    "hdfs": [
        "dfs.namenode.http-address",
        *(f"dfs.datanode.{name}address" for name in ("", "http.", "ipc.")),
    ],
    "yarn": [
        *(
            f"yarn.resourcemanager.{name}address"
            for name in ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")
        ),
        *(f"yarn.nodemanager.{name}address" for name in ("", "localizer.", "webapp.")),
    ],
}


def jars(name: str, coordinates: list[str]) -> list[Path]:
    """Fetch some Maven artifacts with their dependencies, once."""
    folder = Path("build/trial-jars", _VERSION, name).resolve()
    if not (folder / "jars").exists():
        folder.mkdir(parents=True, exist_ok=True)
        artifact = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
        wanted = "".join(
            f"<dependency>{artifact.format(*each.split(':'))}</dependency>" for each in coordinates
        )
        (folder / "pom.xml").write_text(
            f"<project><modelVersion>4.0.0</modelVersion>{artifact.format('trial', name, 1)}"
            f"<dependencies>{wanted}</dependencies></project>"
        )
        copy = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
        subprocess.run(["mvn", "-q", "-B", *copy], cwd=folder, check=True)
    return sorted((folder / "jars").glob("*.jar"))


@contextmanager
def s3(work: Path) -> Iterator[int]:
    """Run an S3 server, and give its port."""
    work.mkdir(parents=True, exist_ok=True)
    identity = {
        "name": "trial",
        "credentials": [{"accessKey": KEY, "secretKey": KEY}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (work / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {"master": 19333, "volume": 18080, "filer": 18888, "s3": 18333}
    command = ["weed", "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3"]
    command += [f"-{name}.port={port}" for name, port in ports.items()]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=30"]
    command += ["-s3.port.iceberg=0", "-s3.config=s3.json"]
    with _running(command, work / "weed.log"):
        wait_for(lambda: socket.create_connection((HOST, ports["s3"])).close() or True)
        yield ports["s3"]


class Hadoop:
    """The settings of a one-node cluster, in `conf`, and what it has stored."""

    def __init__(self, work: Path, port: int) -> None:
        self.conf, self.url = work / "conf", f"hdfs://{HOST}:{port}"
        self._sites: dict[str, dict[str, Any]] = {
            "core": {"fs.defaultFS": self.url, "hadoop.tmp.dir": work / "data"},
            "hdfs": {"dfs.replication": 1, "dfs.namenode.safemode.extension": 0},
            "yarn": {
                "yarn.resourcemanager.hostname": HOST,
                "yarn.nodemanager.hostname": HOST,
                "yarn.nodemanager.log-dirs": work / "logs",
                "yarn.nodemanager.pmem-check-enabled": "false",
                "yarn.nodemanager.vmem-check-enabled": "false",
                "yarn.nodemanager.container-monitor.enabled": "false",
                "yarn.nodemanager.disk-health-checker.enable": "false",
                "yarn.nodemanager.env-whitelist": "JAVA_HOME,PATH,LANG,SPARK_LOCAL_IP",
                "yarn.scheduler.capacity.root.queues": "default",
                "yarn.scheduler.capacity.root.default.capacity": 100,
                "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
            },
        }
        ports = iter(range(port + 1, port + 100))
        self.conf.mkdir(parents=True, exist_ok=True)
        for site, settings in self._sites.items():
            settings |= {key: f"{HOST}:{next(ports)}" for key in _ADDRESSES.get(site, [])}
            entries = "".join(
                f"<property><name>{key}</name><value>{escape(str(value))}</value></property>\n"
                for key, value in settings.items()
            )
            (self.conf / f"{site}-site.xml").write_text(
                f"<configuration>\n{entries}</configuration>"
            )

    def attempts(self, application: str) -> int:
        """Count a YARN application's attempts, by the names of its containers' log folders."""
        containers = (self._sites["yarn"]["yarn.nodemanager.log-dirs"] / application).iterdir()
        return len({folder.name.split("_")[-2] for folder in containers})

    def read(self, path: str, operation: str = "OPEN") -> bytes:
        address = self._sites["hdfs"]["dfs.namenode.http-address"]
        return _get(f"http://{address}/webhdfs/v1{path}?op={operation}")

    def download(self, path: str, folder: Path) -> None:
        folder.mkdir(parents=True)
        for entry in json.loads(self.read(path, "LISTSTATUS"))["FileStatuses"]["FileStatus"]:
            name = entry["pathSuffix"]
            if entry["type"] == "FILE":
                (folder / name).write_bytes(self.read(f"{path}/{name}"))
            elif name != "_dppspark":
                self.download(f"{path}/{name}", folder / name)


@contextmanager
def hadoop(work: Path, with_yarn: bool = False) -> Iterator[Hadoop]:
    """Run HDFS, and perhaps YARN."""
    cluster = Hadoop(work, 19100 if with_yarn else 19000)
    path = [cluster.conf, *SPARK_JARS.glob("*log4j*"), *SPARK_JARS.glob("slf4j*")]
    path += jars("hadoop", _HADOOP)
    java = [f"{os.environ['JAVA_HOME']}/bin/java", *QUICK_JVM.split(), "-Xmx512m"]
    java += ["--add-opens=java.base/java.lang=ALL-UNNAMED"]
    java += ["-Dlog4j2.level=WARN", "-cp", os.pathsep.join(map(str, path))]
    daemons = ["hdfs.server.namenode.NameNode", "hdfs.server.datanode.DataNode"]
    if not (work / "data").exists():
        formatting = [*java, f"org.apache.hadoop.{daemons[0]}", "-format"]
        subprocess.run(formatting, check=True, capture_output=True)
    if with_yarn:
        daemons += [
            "yarn.server.resourcemanager.ResourceManager",
            "yarn.server.nodemanager.NodeManager",
        ]
    with ExitStack() as stack:
        for daemon in daemons:
            log = work / f"{daemon.rpartition('.')[2]}.log"
            stack.enter_context(_running([*java, f"org.apache.hadoop.{daemon}"], log))
        wait_for(lambda: json.loads(cluster.read("/", "GETSTATUS"))["FsStatus"]["capacity"])
        yield cluster


def wait_for(condition: Callable[[], Any], seconds: float = 600) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.5)
    raise TimeoutError(f"Waited {seconds:g} s. The logs are in the trial's --work folder.")


@contextmanager
def _running(command: list[str], log: Path) -> Iterator[None]:
    with log.open("w") as file:
        environment = os.environ | {"SPARK_LOCAL_IP": HOST}
        server = subprocess.Popen(
            command, cwd=log.parent, stdout=file, stderr=file, env=environment
        )
    try:
        yield
    finally:
        server.terminate()
        server.wait()


def _get(url: str) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read()
