# Lift it, turn it to the left, set it down, and open the lid.
object: box
keyposes:
  - {t: 1.0}
  - {t: 2.5, position: [0, 0, 0.15]}
  - {t: 3.1}
  - {t: 4.1, rpy_deg: [0, 0, 20]}
  - {t: 4.7}
  - {t: 6.2, position: [0, 0, 0]}
  - {t: 8.2}
  - {t: 9.7, hinge_deg: 60}
  - {t: 10.3}
