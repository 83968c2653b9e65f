# Lift it, and turn it to each side and back.
object: box
keyposes:
  - {t: 1.0}
  - {t: 2.5, position: [0, 0, 0.15]}
  - {t: 3.1}
  - {t: 4.1, rpy_deg: [0, 0, 20]}
  - {t: 4.7}
  - {t: 5.7, rpy_deg: [0, 0, 0]}
  - {t: 6.3}
  - {t: 7.3, rpy_deg: [0, 0, -20]}
  - {t: 7.9}
  - {t: 8.9, rpy_deg: [0, 0, 0]}
  - {t: 9.5}
