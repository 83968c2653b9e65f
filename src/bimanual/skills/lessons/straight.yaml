# Lift it, set it down, and open and close the lid.
object: box
keyposes:
  - {t: 1.0}
  - {t: 2.5, position: [0, 0, 0.15]}
  - {t: 3.1}
  - {t: 4.6, position: [0, 0, 0]}
  - {t: 6.6}
  - {t: 8.1, hinge_deg: 60}
  - {t: 8.7}
  - {t: 10.2, hinge_deg: 0}
  - {t: 10.8}
