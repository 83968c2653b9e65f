<?xml version="1.0"?>
<!-- A tilt-head stand mixer of 31 x 20 x 31 cm and 4 kg: foot, column and bowl, under a head that tips back by 45 degrees. -->
<robot name="mixer">
  <link name="bottom">
    <inertial><mass value="2.7"/></inertial>
    <collision><origin xyz="0 0 0.015"/><geometry><box size="0.3 0.18 0.03"/></geometry></collision>
    <collision><origin xyz="0.11 0 0.12"/><geometry><box size="0.08 0.09 0.18"/></geometry></collision>
    <collision><origin xyz="-0.045 0 0.095"/><geometry><cylinder radius="0.1" length="0.13"/></geometry></collision>
  </link>
  <link name="top">
    <inertial><mass value="1.3"/></inertial>
    <collision><origin xyz="-0.125 0 0.05"/><geometry><box size="0.29 0.11 0.1"/></geometry></collision>
  </link>
  <joint name="hinge" type="revolute">
    <parent link="bottom"/>
    <child link="top"/>
    <origin xyz="0.12 0 0.21"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="0.7854" effort="0" velocity="0"/>
    <dynamics damping="0.02" friction="0.1"/>
  </joint>
</robot>
