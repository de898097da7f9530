"""Starting Ray on this machine alone, or joining a cluster. The working folder is a scratch one."""

import os
import secrets
import shutil
import site
from pathlib import Path

import rl_robot
from rl_robot.config.resources import resource

LOCAL = {
    "RAY_AUTH_MODE": "token",  # or any user of this machine could run code as this one
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "15",  # a local head never comes back
    "RAY_worker_niceness": "0",
}


def unreported(home: Path) -> dict[str, str]:
    """The environment in which a Ray head tells nobody of itself, given a folder to be its home.

    With statistics off it still reports that they are off, if it has an address for that. And it
    asks the clouds' metadata services where it is, unless a file in its home describes the cluster.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
    }


def join(address: str | None, cpus: int) -> None:
    """Ray reads its environment as it is imported, so nothing may have imported it yet."""
    scratch = Path.cwd()
    if not address:
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            del os.environ[name]
        os.environ.update(LOCAL | unreported(scratch))
        os.environ.update(RAY_AUTH_TOKEN=secrets.token_hex(32), TMPDIR=str(scratch))
    # On Linux too, this keeps a local Ray's ports on loopback. And no Ray then looks for this
    # machine's address by the route to a public DNS server: on a cluster, its node knows it.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    import ray

    if address:
        code = {"working_dir": str(_code(scratch / "code"))}
        ray.init(address, runtime_env=code, log_to_driver=False)
    else:
        # Whatever Ray takes for a TPU, it asks Google's metadata service about.
        resources = {"num_cpus": cpus, "num_gpus": 0, "resources": {"TPU": 0}}
        ray.init("local", **resources, include_dashboard=False, log_to_driver=False)


def _code(folder: Path) -> Path:
    """The package as it is now, laid out so that it finds its settings and models."""
    for source in (Path(rl_robot.__file__).parent, resource("configs"), resource("sim")):
        shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__"))
    return folder
