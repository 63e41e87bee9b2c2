"""How a call ran, in a few words."""

from typing import Any


def brief(stats: dict[str, Any]) -> str:
    """The device, and the index, the kernel and any coarse filter where the plan has them."""
    plan = stats["plan"]
    words = [stats["device"], *(plan[key] for key in ("index", "kernel") if key in plan)]
    if plan.get("bits") == "8" or plan.get("rotate") == "on":
        words.append(f"{plan['filter-dims']}x{plan['bits']}{' rotated' if plan['rotate'] == 'on' else ''}")
    return " ".join(words)


def stages(stats: dict[str, Any]) -> str:
    """The milliseconds of each stage that took at least one."""
    spent = [f"{stage} {1e3 * seconds:.0f}" for stage, seconds in stats["stages"].items() if seconds >= 1e-3]
    return f"ms: {', '.join(spent) or 'none'}"
