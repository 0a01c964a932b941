"""A beacon that fires once each time that a file appears."""

import os
from typing import Any


def validate(config: list[dict[str, Any]]) -> tuple[bool, str]:
    return True, "It takes any path."


def beacon(config: list[dict[str, Any]]) -> list[dict[str, Any]]:
    try:
        os.remove(config[0]["path"])
    except FileNotFoundError:
        return []
    return [{"rang": True}]
