# Lift the box with both hands, hold it, turn it, set it down, open the lid and close it.
version: 1
object: box
keyposes:
  - {t: 1.0}
  - {t: 2.5, position: [0, 0, 0.15]}
  - {t: 3.0}
  - {t: 4.0, rpy_deg: [0, 0, 20]}
  - {t: 5.5, position: [0, 0, 0]}
  - {t: 7.5}
  - {t: 9.0, hinge_deg: 60}
  - {t: 9.5}
  - {t: 11.0, hinge_deg: 0}
