<?xml version="1.0"?>
<!-- A tea caddy of 11 x 13 x 15 cm and 0.35 kg, whose overhanging lid is hinged on the left. -->
<robot name="tea_caddy">
  <link name="bottom">
    <inertial><mass value="0.29"/></inertial>
    <collision><origin xyz="0 0 0.065"/><geometry><box size="0.11 0.13 0.13"/></geometry></collision>
  </link>
  <link name="top">
    <inertial><mass value="0.06"/></inertial>
    <collision><origin xyz="0 -0.069 0.01"/><geometry><box size="0.118 0.138 0.02"/></geometry></collision>
  </link>
  <joint name="hinge" type="revolute">
    <parent link="bottom"/>
    <child link="top"/>
    <origin xyz="0 0.065 0.13"/>
    <axis xyz="-1 0 0"/>
    <limit lower="0" upper="1.9" effort="0" velocity="0"/>
    <dynamics damping="0.001" friction="0.004"/>
  </joint>
</robot>
