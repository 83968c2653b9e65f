<?xml version="1.0"?>
<!-- Tailor's shears of 26 x 9 x 1.6 cm and 0.25 kg, lying flat with their handles to the right. The hinge is upright. -->
<robot name="scissors">
  <link name="bottom">
    <inertial><mass value="0.125"/></inertial>
    <collision><origin xyz="0 0.065 0.004"/><geometry><box size="0.018 0.13 0.008"/></geometry></collision>
    <collision><origin xyz="0.008 -0.0275 0.004"/><geometry><box size="0.016 0.055 0.008"/></geometry></collision>
    <collision><origin xyz="0.025 -0.0925 0.008"/><geometry><box size="0.04 0.075 0.016"/></geometry></collision>
  </link>
  <link name="top">
    <inertial><mass value="0.125"/></inertial>
    <collision><origin xyz="0 0.065 0.004"/><geometry><box size="0.018 0.13 0.008"/></geometry></collision>
    <collision><origin xyz="-0.008 -0.0275 0.004"/><geometry><box size="0.016 0.055 0.008"/></geometry></collision>
    <collision><origin xyz="-0.025 -0.0925 0"/><geometry><box size="0.04 0.075 0.016"/></geometry></collision>
  </link>
  <joint name="hinge" type="revolute">
    <parent link="bottom"/>
    <child link="top"/>
    <origin xyz="0 0 0.008"/>
    <axis xyz="0 0 -1"/>
    <limit lower="0" upper="1.4" effort="0" velocity="0"/>
    <dynamics damping="0.001" friction="0.01"/>
  </joint>
</robot>
