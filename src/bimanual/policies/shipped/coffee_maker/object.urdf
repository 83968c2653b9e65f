<?xml version="1.0"?>
<!-- A filter coffee maker of 24 x 18 x 30 cm and 1.6 kg: hotplate, jug, tank and brew head, under a lid hinged at the back. -->
<robot name="coffee_maker">
  <link name="bottom">
    <inertial><mass value="1.5"/></inertial>
    <collision><origin xyz="0 0 0.02"/><geometry><box size="0.24 0.18 0.04"/></geometry></collision>
    <collision><origin xyz="0.075 0 0.12"/><geometry><box size="0.09 0.18 0.16"/></geometry></collision>
    <collision><origin xyz="-0.045 0 0.11"/><geometry><cylinder radius="0.065" length="0.14"/></geometry></collision>
    <collision><origin xyz="0 0 0.24"/><geometry><box size="0.24 0.18 0.08"/></geometry></collision>
  </link>
  <link name="top">
    <inertial><mass value="0.1"/></inertial>
    <collision><origin xyz="-0.12 0 0.01"/><geometry><box size="0.24 0.18 0.02"/></geometry></collision>
  </link>
  <joint name="hinge" type="revolute">
    <parent link="bottom"/>
    <child link="top"/>
    <origin xyz="0.12 0 0.28"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="1.75" effort="0" velocity="0"/>
    <dynamics damping="0.003" friction="0.01"/>
  </joint>
</robot>
