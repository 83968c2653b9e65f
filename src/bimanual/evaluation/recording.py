"""A trial's messages as a ROS 2 bag in MCAP. Each is JSON in a `std_msgs/String`, as it travelled."""

from pathlib import Path

from pydantic import BaseModel, ValidationError
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, ReaderError, StoragePlugin, Writer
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


def write_recording(folder: Path, messages: list[BaseModel]) -> None:
    """The bag's times rise strictly, so that it keeps the order in which the evaluator met the messages."""
    store = get_typestore(Stores.ROS2_JAZZY)
    scratch = folder.with_name(f".partial.{folder.name}") / folder.name
    writer = Writer(scratch, version=8, storage_plugin=StoragePlugin.MCAP)
    writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
    with writer:
        writer.set_custom_data(_VERSION_KEY, str(RECORDING_VERSION))
        connections = {
            kind: writer.add_connection(_PREFIX + name, _STRING, typestore=store) for kind, name in TOPICS.items()
        }
        time = 0
        for message in messages:
            time = max(time + 1, int(message.stamp * 1e9))  # type: ignore[attr-defined]
            data = store.serialize_cdr(store.types[_STRING](message.model_dump_json()), _STRING)
            writer.write(connections[type(message)], time, data)
    scratch.rename(folder)
    scratch.parent.rmdir()


def read_recording(folder: Path) -> list[BaseModel]:
    store, kinds = get_typestore(Stores.ROS2_JAZZY), {_PREFIX + name: kind for kind, name in TOPICS.items()}
    try:
        with Reader(folder) as reader:
            require_version(int((reader.storage.metadata.custom or {})[_VERSION_KEY]), RECORDING_VERSION)
            return [
                kinds[connection.topic].model_validate_json(store.deserialize_cdr(data, _STRING).data)  # type: ignore[attr-defined]
                for connection, _, data in reader.messages()
            ]
    except (ReaderError, OSError, KeyError, ValidationError, ValueError) as error:
        raise InputError(f"{folder}: not a readable recording of a trial ({error}).") from None
