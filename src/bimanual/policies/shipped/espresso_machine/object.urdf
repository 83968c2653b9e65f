<?xml version="1.0"?>
<!-- A lever espresso machine of 29 x 20 x 32 cm and 5 kg: base, boiler and group head, with a lever that faces the robots. -->
<robot name="espresso_machine">
  <link name="bottom">
    <inertial><mass value="4.7"/></inertial>
    <collision><origin xyz="0 0 0.025"/><geometry><box size="0.29 0.2 0.05"/></geometry></collision>
    <collision><origin xyz="0.06 0 0.185"/><geometry><cylinder radius="0.06" length="0.27"/></geometry></collision>
    <collision><origin xyz="-0.04 0 0.21"/><geometry><box size="0.1 0.06 0.1"/></geometry></collision>
  </link>
  <link name="top">
    <inertial><mass value="0.3"/></inertial>
    <collision><origin xyz="-0.075 0 0"/><geometry><box size="0.15 0.03 0.016"/></geometry></collision>
    <collision><origin xyz="-0.195 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.016" length="0.09"/></geometry></collision>
  </link>
  <joint name="hinge" type="revolute">
    <parent link="bottom"/>
    <child link="top"/>
    <origin xyz="-0.05 0 0.275"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="1.2" effort="0" velocity="0"/>
    <dynamics damping="0.02" friction="0.2"/>
  </joint>
</robot>
