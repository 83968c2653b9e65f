"""Makes the script for the hands' PC, and the key by which it knows its own cell."""

import re
import secrets
from pathlib import Path

from bimanual.cell.config import Cell
from bimanual.cell.robots import SIDES
from bimanual.cell.sides import Relay
from bimanual.cell.topics import Topics
from bimanual.control.drivers import HAND_GROUPS
from bimanual.files import InputError, make_folder, read_text

_SOURCE = Path(__file__).parents[1] / "workers" / "shadow_relay.py"
_BLANK = "SETTINGS: dict[str, Any] = {}"


def relays(cell: Cell) -> dict[Relay, list[int]]:
    """Each relay of a real cell, with the sides whose hands are behind it. A simulated cell uses none."""
    found: dict[Relay, list[int]] = {}
    for index, side in enumerate(cell.sides):
        if side.hand.relay and not cell.simulated:
            found.setdefault(side.hand.relay, []).append(index)
    if len({(relay.address, relay.port) for relay in found}) < len(found):
        raise InputError("Both hands have the same relay, but not the same relay.key_file. Give them one.")
    return found


def read_key(relay: Relay) -> bytes:
    path = Path(relay.key_file).expanduser()
    if not (path.is_file() and re.fullmatch(r"[0-9a-f]{64}", text := read_text(path).strip())):
        raise InputError(f"{path} holds no relay's key. `bimanual relay --cell FILE` makes the file if it is missing.")
    return bytes.fromhex(text)


def write_scripts(cell: Cell, folder: Path) -> dict[Relay, Path]:
    """One for each relay. A key is made where there is none, and is otherwise kept, so running relays stay valid."""
    if not relays(cell):
        raise InputError("No hand has a relay, or the cell is simulated. Give a real cell's hand.relay.address.")
    topics, scripts = Topics(cell), {}
    for relay, sides in relays(cell).items():
        if not (key_file := Path(relay.key_file).expanduser()).exists():
            _write_private(key_file, secrets.token_hex(32) + "\n")
        hands = [
            {
                "prefix": cell.sides[side].hand.prefix,
                "state_topic": topics.hand(side, "state"),
                "command_topics": [topics.hand(side, group) for group in HAND_GROUPS],
            }
            for side in sides
        ]
        settings = {"address": relay.address, "port": relay.port, "key": read_key(relay).hex(), "hands": hands}
        scripts[relay] = folder / (
            "shadow_relay.py" if len(relays(cell)) == 1 else f"shadow_relay_{SIDES[sides[0]]}.py"
        )
        _write_private(scripts[relay], read_text(_SOURCE).replace(_BLANK, f"SETTINGS = {settings!r}"))
    return scripts


def _write_private(path: Path, text: str) -> None:
    """Only its owner may read it, from before the key is in it."""
    make_folder(path.parent)
    path.touch(0o600)
    path.chmod(0o600)
    path.write_text(text, encoding="utf-8")
