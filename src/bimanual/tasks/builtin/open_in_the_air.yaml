# Lift the box 15 cm, and open its lid without setting it down.
version: 1
object: box
keyposes:
  - {t: 1.0}
  - {t: 2.5, position: [0, 0, 0.15]}
  - {t: 3.0}
  - {t: 5.0, hinge_deg: 60}
  - {t: 5.5}
