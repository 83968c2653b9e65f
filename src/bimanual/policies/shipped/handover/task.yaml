version: 1
object: object.urdf
keyposes:
- t: 1.0
  hands: [left]
- t: 2.5
  position: [0.0, 0.0, 0.15]
- t: 3.5
  hands: [left, right]
- t: 5.5
  hands: [right]
- {t: 6.0}
- t: 7.5
  position: [0.0, -0.12, 0.15]
- t: 9.0
  position: [0.0, 0.0, 0.1]
- t: 10.5
  position: [0.0, 0.0, 0.0]
