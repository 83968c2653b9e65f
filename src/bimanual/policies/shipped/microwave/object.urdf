<?xml version="1.0"?>
<!-- A compact microwave of 34 x 44 x 26 cm and 9 kg. Its door faces the robots, with the hinge on the left and a bar handle. Friction stands in for its latch. -->
<robot name="microwave">
  <link name="bottom">
    <inertial><mass value="8.1"/></inertial>
    <collision><origin xyz="0 0 0.13"/><geometry><box size="0.31 0.44 0.26"/></geometry></collision>
  </link>
  <link name="top">
    <inertial><mass value="0.9"/></inertial>
    <collision><origin xyz="-0.015 -0.17 0"/><geometry><box size="0.03 0.34 0.24"/></geometry></collision>
    <collision><origin xyz="-0.065 -0.31 0"/><geometry><box size="0.014 0.018 0.19"/></geometry></collision>
    <collision><origin xyz="-0.044 -0.31 0.088"/><geometry><box size="0.028 0.018 0.014"/></geometry></collision>
    <collision><origin xyz="-0.044 -0.31 -0.088"/><geometry><box size="0.028 0.018 0.014"/></geometry></collision>
  </link>
  <joint name="hinge" type="revolute">
    <parent link="bottom"/>
    <child link="top"/>
    <origin xyz="-0.155 0.22 0.135"/>
    <axis xyz="0 0 -1"/>
    <limit lower="0" upper="1.75" effort="0" velocity="0"/>
    <dynamics damping="0.02" friction="0.25"/>
  </joint>
</robot>
