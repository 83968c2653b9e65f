"""Commands that make what a real cell's drivers are started with."""

import json
from pathlib import Path


def ur_settings(cell: Path, out: Path) -> None:
    """Write the UR driver's settings for both arms, and print how to start it as JSON. arms.launch.py runs this.

    Args:
        cell: A real cell's file, with each arm's address.
        out: The folder to write them into.
    """
    from bimanual.cell.config import load_cell
    from bimanual.control.ur_driver import write_settings
    from bimanual.nodes import network

    config = load_cell(cell)
    drivers = [driver.model_dump() for driver in write_settings(config, out)]
    print(json.dumps({"arms": drivers, "environment": network.environment(config, None)}, indent=1))
