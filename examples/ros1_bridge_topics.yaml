# The Shadow Hands' topics for ros1_bridge:
#   rosparam load ros1_bridge_topics.yaml
#   ros2 run ros1_bridge parameter_bridge
# Keep the bridge's node name, ros_bridge. It publishes on every topic that it bridges, and under another name the
# command node takes it for a second publisher.
topics:
  - {topic: /joint_states, type: sensor_msgs/msg/JointState, queue_size: 4}
  - {topic: /rh_trajectory_controller/command, type: trajectory_msgs/msg/JointTrajectory, queue_size: 1}
  - {topic: /rh_wr_trajectory_controller/command, type: trajectory_msgs/msg/JointTrajectory, queue_size: 1}
  - {topic: /lh_trajectory_controller/command, type: trajectory_msgs/msg/JointTrajectory, queue_size: 1}
  - {topic: /lh_wr_trajectory_controller/command, type: trajectory_msgs/msg/JointTrajectory, queue_size: 1}
