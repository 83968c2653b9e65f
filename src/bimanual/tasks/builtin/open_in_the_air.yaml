# Lift the box 15 cm, hold it, and open its lid without setting it down.
version: 1
object: box
keyposes:
  - {t: 1.0}
  - {t: 4.0, position: [0, 0, 0.15]}
  - {t: 6.0}
  - {t: 7.0, hinge_deg: 60}
  - {t: 8.0}
