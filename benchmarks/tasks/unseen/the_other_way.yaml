# Lift it less, turn it to the right, set it down, and open the lid half as far.
object: box
keyposes:
  - {t: 1.2}
  - {t: 2.6, position: [0, 0, 0.09]}
  - {t: 4.0, rpy_deg: [0, 0, -20]}
  - {t: 5.4, position: [0, 0, 0]}
  - {t: 7.6}
  - {t: 8.8, hinge_deg: 40}
  - {t: 9.5}
