import dataclasses
import re
from pathlib import Path

import yaml

from tests.config.keys import schema_keys

PAGE = Path(__file__).parents[2] / "docs/configuration.md"
ROWS = dict(
    re.findall(r"^\| `([\w.]+)` \| (.*?) \|", PAGE.read_text().split("## General")[1], re.M)
)


def test_the_page_lists_every_key_and_no_other() -> None:
    keys = {key for key, _ in schema_keys()}
    assert not keys - set(ROWS), f"{PAGE.name} needs rows for {sorted(keys - set(ROWS))}"
    assert not set(ROWS) - keys, f"{PAGE.name} has stale rows: {sorted(set(ROWS) - keys)}"


def test_the_defaults_on_the_page_are_the_schemas() -> None:
    for key, field in schema_keys():
        if ROWS.get(key, "").startswith("`"):
            default = (
                field.default_factory() if field.default is dataclasses.MISSING else field.default
            )
            assert yaml.safe_load(ROWS[key].strip("`")) == default, key
