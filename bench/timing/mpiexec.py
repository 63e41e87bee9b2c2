"""Starts MPI ranks on this machine alone, under MPICH or Open MPI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

_ENVIRONMENT = {
    # MPICH: loopback and shared memory only.
    "HYDRA_IFACE": "lo0" if sys.platform == "darwin" else "lo",
    "FI_TCP_IFACE": "lo",
    "FI_SOCKETS_IFACE": "lo",
    "UCX_TLS": "self,sm",
    # Open MPI: the same, and as root, with more ranks than cores and no binding. Version 5 reads PRTE_*.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "127.0.0.0/8",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}


def find() -> str | None:
    """Prefers the `mpich` wheel's launcher that opens no port. Its environment need not be active."""
    own = sys.prefix != sys.base_prefix and shutil.which("mpiexec.gforker", path=Path(sys.executable).parent)
    return own or shutil.which("mpiexec")


def run(ranks: int, arguments: list[str], limit: float) -> subprocess.CompletedProcess[str]:
    """Runs Python with these arguments on each rank, or raises `TimeoutExpired` after `limit` seconds."""
    command = [find() or "mpiexec", "-n", str(ranks), sys.executable, *arguments]
    pipe, environment = subprocess.PIPE, {**os.environ, **_ENVIRONMENT}
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True, env=environment
    ) as job:
        try:
            output, errors = job.communicate(timeout=limit)
        finally:
            # The launcher passes this signal on to its ranks, which killing it would leave running.
            job.terminate()
    return subprocess.CompletedProcess(command, job.returncode, output, errors)
