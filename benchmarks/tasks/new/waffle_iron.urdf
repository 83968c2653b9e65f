<?xml version="1.0"?>
<!-- A round waffle iron of 21 cm and 1.4 kg. Its lid has a handle in front and is hinged at the back. -->
<robot name="waffle_iron">
  <link name="bottom">
    <inertial><mass value="0.9"/></inertial>
    <collision><origin xyz="0 0 0.025"/><geometry><cylinder radius="0.105" length="0.05"/></geometry></collision>
    <collision><origin xyz="0.11 0 0.03"/><geometry><box size="0.03 0.08 0.04"/></geometry></collision>
  </link>
  <link name="top">
    <inertial><mass value="0.5"/></inertial>
    <collision><origin xyz="-0.115 0 0.02"/><geometry><cylinder radius="0.105" length="0.04"/></geometry></collision>
    <collision><origin xyz="-0.24 0 0.025"/><geometry><box size="0.05 0.09 0.015"/></geometry></collision>
  </link>
  <joint name="hinge" type="revolute">
    <parent link="bottom"/>
    <child link="top"/>
    <origin xyz="0.115 0 0.05"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="1.7" effort="0" velocity="0"/>
    <dynamics damping="0.01" friction="0.03"/>
  </joint>
</robot>
