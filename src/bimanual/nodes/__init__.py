"""The ROS 2 graph. Nodes only translate between messages and the library."""
