"""The ROS 2 graph. Nodes only translate between messages and the library."""

import atexit

from bimanual.nodes import tracing

tracing.note_files()
atexit.register(tracing.remove_files)
