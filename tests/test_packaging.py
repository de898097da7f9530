"""The files that describe the install agree with each other, and with what is installed."""

import importlib
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from rclpy.type_support import check_for_type_support

CHECKOUT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
INTERFACES = sorted(
    path
    for packages in ("driver_interfaces", "ros_ws/src")
    for kind in ("msg", "srv", "action")
    for path in CHECKOUT.glob(f"{packages}/*/{kind}/*.{kind}")
)


@pytest.mark.parametrize("path", INTERFACES, ids=lambda path: path.name)
def test_every_interface_is_compiled_and_loads(path):
    package, kind = path.parts[-3:-1]
    check_for_type_support(getattr(importlib.import_module(f"{package}.{kind}"), path.stem))


def test_every_dependency_is_pinned_within_its_range():
    lines = (CHECKOUT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    extras = [item for extra in PROJECT["optional-dependencies"].values() for item in extra]
    for requirement in map(Requirement, PROJECT["dependencies"] + extras):
        if requirement.name != PROJECT["name"]:
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_colcon_and_pip_describe_the_same_package():
    manifest = ElementTree.parse(CHECKOUT / "ros_ws/src/rl_robot/package.xml")
    assert manifest.findtext("version") == PROJECT["version"]
    names = (Requirement(item).name for item in PROJECT["dependencies"])
    wheels = {name.removeprefix("ros-jazzy-") for name in names if name.startswith("ros-")}
    assert wheels <= {entry.text.replace("_", "-") for entry in manifest.iter("exec_depend")}
