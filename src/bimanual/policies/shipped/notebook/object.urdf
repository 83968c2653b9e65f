<?xml version="1.0"?>
<!-- A hardback A4 notebook of 22 x 30 x 2.2 cm and 0.7 kg, with its spine away from the robots. The covers overhang the pages by 4 mm. -->
<robot name="notebook">
  <link name="bottom">
    <inertial><mass value="0.58"/></inertial>
    <collision><origin xyz="0 0 0.0015"/><geometry><box size="0.22 0.305 0.003"/></geometry></collision>
    <collision><origin xyz="0.002 0 0.011"/><geometry><box size="0.216 0.297 0.016"/></geometry></collision>
  </link>
  <link name="top">
    <inertial><mass value="0.12"/></inertial>
    <collision><origin xyz="-0.11 0 0.0015"/><geometry><box size="0.22 0.305 0.003"/></geometry></collision>
  </link>
  <joint name="hinge" type="revolute">
    <parent link="bottom"/>
    <child link="top"/>
    <origin xyz="0.11 0 0.019"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="3.1" effort="0" velocity="0"/>
    <dynamics damping="0.002" friction="0.003"/>
  </joint>
</robot>
