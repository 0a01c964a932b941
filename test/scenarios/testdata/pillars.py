"""Jobs that ask for the pillar on one side of a gate."""

from collections.abc import Callable
from typing import Any

# Salt's loader provides this.
__salt__: dict[str, Callable[..., Any]]


def after_hold(gate: str) -> Any:
    """Ask the master for the pillar, once a gate opens."""
    __salt__["lab.hold"](gate)
    return __salt__["pillar.items"]()


def then_hold(gate: str) -> Any:
    """Ask the master for the pillar, and return it once a gate opens."""
    pillar = __salt__["pillar.items"]()
    __salt__["lab.hold"](gate)
    return pillar
