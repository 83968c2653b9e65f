# The simulated cell. examples/real_cell.yaml explains every field.
version: 1
simulated: true
right:
  arm:
    base: {position: [-1.05, -0.5, -0.26]}
    home_deg: [-12, -110, 107, -140, -71, -104]
    namespace: /right_arm
    prefix: right_
  hand:
    prefix: rh_
    state_topic: /rh/joint_states
    finger_topic: /rh_trajectory_controller/command
    wrist_topic: /rh_wr_trajectory_controller/command
left:
  arm:
    base: {position: [-1.05, 0.5, -0.26]}
    home_deg: [-32, -110, 107, -140, -73, 78]
    namespace: /left_arm
    prefix: left_
  hand:
    prefix: lh_
    state_topic: /lh/joint_states
    finger_topic: /lh_trajectory_controller/command
    wrist_topic: /lh_wr_trajectory_controller/command
table: {position: [0, 0, -0.225], size: [1.0, 1.4, 0.05]}
support: {position: [0.075, 0, -0.1], size: [0.35, 0.2, 0.2]}
cameras:
  front_right: {position: [0.55, -0.5, 0.5], look_at: [0, 0, 0.1]}
  front_left: {position: [0.55, 0.5, 0.5], look_at: [0, 0, 0.1]}
  back_right: {position: [-0.25, -0.7, 0.6], look_at: [0, 0, 0.1]}
  back_left: {position: [-0.25, 0.7, 0.6], look_at: [0, 0, 0.1]}
