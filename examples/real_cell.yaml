# A real cell. Copy it, put in your own measurements, and follow docs/hardware.md.
#
# Metres and seconds; degrees only in fields named _deg. The world's origin is under the object at rest, on the
# surface that it stands on. z is up and x points away from the robots, so the right robot is at negative y.
# rpy_deg turns about the fixed x, y and z axes in that order, as in URDF.
version: 1

speed: 0.25        # of the goal's clock and the arms' speed limit. Raise it, up to 1, once slow trials go well
network: local     # `lan` if a driver, the bridge or one of our nodes runs on another machine

right:
  arm:
    base: {position: [-1.05, -0.5, -0.26], rpy_deg: [0, 0, 0]}   # base_link; the pendant's `base` is turned by 180
    # kinematics: right_calibration.yaml    # this arm's own file from ur_calibration, relative to this one
    home_deg: [-12, -110, 107, -140, -71, -104]   # where it waits between trials; elbow up
    namespace: /right_arm
    prefix: right_     # the driver's tf_prefix
    payload_kg: 4.3    # shown when arming, to compare with the teach pendant
    # Relative to the namespace unless they start with /. These are the defaults:
    state_topic: joint_states
    command_topic: forward_position_controller/commands
    speed_topic: speed_scaling_state_broadcaster/speed_scaling
    program_topic: io_and_status_controller/robot_program_running
    safety_topic: io_and_status_controller/safety_mode
    mode_topic: io_and_status_controller/robot_mode
    wrench_topic: force_torque_sensor_broadcaster/wrench
  hand:
    prefix: rh_
    # The base of the forearm in the arm's tool0: fingers along z, palm towards -y.
    mount: {position: [0, 0, 0.03], rpy_deg: [0, 0, 0]}
    state_topic: /joint_states   # both hands may share one
    finger_topic: /rh_trajectory_controller/command
    wrist_topic: /rh_wr_trajectory_controller/command

left:
  arm:
    base: {position: [-1.05, 0.5, -0.26]}
    # kinematics: left_calibration.yaml
    home_deg: [-32, -110, 107, -140, -73, 78]
    namespace: /left_arm
    prefix: left_
  hand:
    prefix: lh_
    state_topic: /joint_states
    finger_topic: /lh_trajectory_controller/command
    wrist_topic: /lh_wr_trajectory_controller/command

# Boxes, by their centre and their full size. The robots keep safety.clearance_m from all of them.
table: {position: [0, 0, -0.225], size: [1.0, 1.4, 0.05]}
# The shipped policies were trained on this support. Leave it out if the object stands on the table.
support: {position: [0.075, 0, -0.1], size: [0.35, 0.2, 0.2]}
keep_out:
  camera_posts: {position: [0.6, 0, 0.3], size: [0.1, 1.4, 1.0]}
  floor: {position: [-0.5, 0, -0.9], size: [4, 4, 0.1]}

# Each camera's pose is that of the optical frame (z forward, x right, y down) in which its depth is published: the
# depth camera's, or with `registered` the colour camera's. Give it roughly, as rpy_deg or as a point that it looks at,
# level. `bimanual calibrate` then puts in the exact poses of cameras and bases, and the camera delay.
# With a serial number the graph drives the Femto Bolt itself; without, some other driver must publish the topics.
# These are /<name>/depth/image_raw, depth/camera_info, color/image_raw and color/camera_info, unless depth_topic,
# info_topic, color_topic and color_info_topic say otherwise.
cameras:
  front_right: {serial: CL8K1000001, registered: true, position: [0.55, -0.5, 0.5], rpy_deg: [-118.3, 0, 47.7]}
  front_left: {serial: CL8K1000002, registered: true, position: [0.55, 0.5, 0.5], rpy_deg: [-118.3, 0, 132.3]}
  back_right: {serial: CL8K1000003, registered: true, position: [-0.25, -0.7, 0.6], look_at: [0, 0, 0.1]}
  back_left: {serial: CL8K1000004, registered: true, position: [-0.25, 0.7, 0.6], look_at: [0, 0, 0.1]}

femto:
  wired: true            # sync cables join the cameras, so that their lasers take turns
  primary: front_right   # the one that triggers the others
  binned: false          # true for depth at 320x288 in place of 640x576

# See docs/perception.md. `kind: builtin` alone gives the built-in tracker, which needs no GPU and no `registered`.
estimator:
  kind: foundationpose
  python: ~/miniforge3/envs/foundationpose/bin/python   # of its own environment
  checkout: ~/FoundationPose                            # with its weights

timing:
  camera_rate_hz: 30
  camera_delay_s: 0.0   # from the exposure to the image's stamp. Late arrival of a well stamped image needs nothing
  arm_delay_s: 0.0      # from a command to the start of the arm's response

# The thresholds of the stops, at their defaults.
safety:
  stale_joints_s: 0.08
  stale_policy_s: 0.09
  stale_evaluator_s: 0.5
  stall_s: 0.05
  tracking_error_rad: 0.03
  wrist_force_n: 100
  # In the unit of the driver's `effort` field; these are N m. If your driver reports motor currents there, put in
  # amperes a little above the largest that `ros2 topic echo` shows during a good trial.
  joint_effort: [297, 297, 135, 48.6, 48.6, 48.6]
  clearance_m: 0.01

# With `network: lan`, nodes can run elsewhere. Start them there with `bimanual deploy --cell FILE --machine vision`.
# machines:
#   vision: [estimator_front_right, estimator_front_left, estimator_back_right, estimator_back_left]
