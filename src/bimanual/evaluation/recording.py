"""A trial's messages as a ROS 2 bag in MCAP. Each is JSON in a `std_msgs/String`, as it travelled."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from bimanual.control.messages import Directive, Status, Step, Stop, Truth
from bimanual.files import InputError, require_version
from bimanual.perception.fusion import Fused

RECORDING_VERSION = 1
TOPICS: dict[type[BaseModel], str] = {
    Directive: "directive",
    Fused: "fused",
    Step: "step",
    Status: "status",
    Truth: "truth",
    Stop: "abort",
}
_STRING, _PREFIX, _VERSION_KEY = "std_msgs/msg/String", "/bimanual/", "bimanual_recording_version"


class Recorder:
    """Writes a bag as its messages come. The folder appears only once the bag is whole."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._scratch = folder, folder.with_name(f".partial.{folder.name}") / folder.name
        self._writer: Writer | None = None
        self._connections: dict[type[BaseModel], Any] = {}
        self._time = 0

    def write(self, messages: Iterable[Any]) -> None:
        """The bag's times rise strictly, so that it keeps the order in which the evaluator met the messages."""
        store = _types()
        for message in messages:
            self._writer = self._writer or self._open()
            self._time = max(self._time + 1, int(message.stamp * 1e9))
            data = store.serialize_cdr(store.types[_STRING](message.model_dump_json()), _STRING)
            self._writer.write(self._connections[type(message)], self._time, data)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._scratch.rename(self._folder)
            self._scratch.parent.rmdir()

    def _open(self) -> Writer:
        shutil.rmtree(self._scratch, ignore_errors=True)
        writer = Writer(self._scratch, version=8, storage_plugin=StoragePlugin.MCAP)
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        writer.set_custom_data(_VERSION_KEY, str(RECORDING_VERSION))
        writer.open()
        for kind, name in TOPICS.items():
            self._connections[kind] = writer.add_connection(_PREFIX + name, _STRING, typestore=_types())
        return writer


def play_recording(folder: Path, report: Callable[[float], None] = lambda share: None) -> Iterator[BaseModel]:
    """One message at a time. A bag that a tool has converted may lack the version, and may have more topics."""
    store, kinds = _types(), {_PREFIX + name: kind for kind, name in TOPICS.items()}
    try:
        with Reader(folder) as reader:
            require_version(int((reader.storage.metadata.custom or {}).get(_VERSION_KEY, 1)), RECORDING_VERSION)
            ours = [each for each in reader.connections if each.topic in kinds]
            present = [kinds[each.topic] for each in ours]
            if lacking := [name for kind, name in TOPICS.items() if kind not in (*present, Truth, Stop)]:
                raise ValueError(f"it lacks {_PREFIX}{lacking[0]}")
            for count, (connection, _, data) in enumerate(reader.messages(ours)):
                if count % 1000 == 0:
                    report(count / max(reader.message_count, 1))
                yield kinds[connection.topic].model_validate_json(store.deserialize_cdr(data, _STRING).data)
    except Exception as error:  # a damaged bag fails anywhere in rosbags, its YAML parser or its decompressor
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{folder}: not a readable recording of a trial ({reason}).") from None


def read_recording(folder: Path) -> list[BaseModel]:
    return list(play_recording(folder))


@cache
def _types() -> Any:
    return get_typestore(Stores.ROS2_JAZZY)
