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


def relay(cell: Path, out: Path = Path()) -> None:
    """Write the script that joins the Shadow Hands' ROS 1 driver to this cell, to be run on the hands' PC.

    Args:
        cell: A real cell's file, with each hand's relay. Its key file is made if it is missing.
        out: The folder to write the script into.
    """
    from bimanual.cell.config import load_cell
    from bimanual.control.relay_script import write_scripts

    for each, script in write_scripts(load_cell(cell), out).items():
        print(f"Copy {script} to {each.address}, and run it there with ROS 1 sourced: python3 {script.name}")
    print("A script holds the key that lets this cell move the hands, so keep it private.")
