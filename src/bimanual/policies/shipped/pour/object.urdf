<?xml version="1.0"?>
<!-- A ketchup bottle of 5.5 x 8.5 x 19 cm and 0.5 kg, with a flip cap whose lip faces the robots. -->
<robot name="ketchup">
  <link name="bottom">
    <inertial><mass value="0.492"/></inertial>
    <collision><origin xyz="0 0 0.065"/><geometry><box size="0.055 0.085 0.13"/></geometry></collision>
    <collision><origin xyz="0 0 0.1425"/><geometry><box size="0.048 0.064 0.025"/></geometry></collision>
    <collision><origin xyz="0 0 0.1665"/><geometry><cylinder radius="0.024" length="0.023"/></geometry></collision>
  </link>
  <link name="top">
    <inertial><mass value="0.008"/></inertial>
    <collision><origin xyz="-0.024 0 0.006"/><geometry><cylinder radius="0.024" length="0.012"/></geometry></collision>
    <collision><origin xyz="-0.05 0 0.009"/><geometry><box size="0.012 0.02 0.006"/></geometry></collision>
  </link>
  <joint name="hinge" type="revolute">
    <parent link="bottom"/>
    <child link="top"/>
    <origin xyz="0.024 0 0.178"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="3.0" effort="0" velocity="0"/>
    <dynamics damping="0.0002" friction="0.003"/>
  </joint>
</robot>
