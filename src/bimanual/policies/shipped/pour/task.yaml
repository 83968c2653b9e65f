version: 1
object: object.urdf
keyposes:
- t: 1.0
  hands: [right]
- t: 3.0
  position: [0.0, 0.0, 0.2]
- t: 6.0
  position: [0.0, -0.05, 0.25]
  rpy_deg: [-100.0, 0.0, 0.0]
- {t: 7.0}
- t: 10.0
  position: [0.0, 0.0, 0.2]
  rpy_deg: [0.0, 0.0, 0.0]
- t: 12.0
  position: [0.0, 0.0, 0.0]
