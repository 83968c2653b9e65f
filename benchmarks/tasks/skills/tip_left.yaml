# Lift it, and tip it 15 degrees to the left.
object: box
keyposes:
  - {t: 1.0}
  - {t: 2.5, position: [0, 0, 0.15]}
  - {t: 3.1}
  - {t: 4.3, rpy_deg: [-15, 0, 0]}
  - {t: 4.9}
