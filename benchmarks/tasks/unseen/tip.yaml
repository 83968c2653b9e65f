# Lift it, tip it to each side, and hold it level.
object: box
keyposes:
  - {t: 1.0}
  - {t: 2.5, position: [0, 0, 0.18]}
  - {t: 4.0, rpy_deg: [12, 0, 0]}
  - {t: 6.0, rpy_deg: [-12, 0, 0]}
  - {t: 7.0, rpy_deg: [0, 0, 0]}
  - {t: 8.0}
