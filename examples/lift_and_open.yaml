# bimanual train examples/lift_and_open.yaml --out runs/lift_and_open
object: box            # a built-in, or the path of a URDF with two links and one revolute joint
keyposes:              # relative to the object at rest; a field left out keeps its last value
  - {t: 1.0}           # a pause in which the hands take hold
  - {t: 3.0, position: [0, 0, 0.15], rpy_deg: [0, 0, 10]}
  - {t: 5.0, position: [0, 0, 0]}
  - {t: 6.0}           # and one in which they move to the lid
  - {t: 8.0, hinge_deg: 60}
