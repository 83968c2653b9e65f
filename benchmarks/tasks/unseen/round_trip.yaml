# Carry it round a square in the air, and set it down.
object: box
keyposes:
  - {t: 1.0}
  - {t: 2.2, position: [0, 0, 0.12]}
  - {t: 3.4, position: [-0.08, 0.06, 0.12]}
  - {t: 4.6, position: [-0.08, -0.06, 0.2]}
  - {t: 5.8, position: [0.03, -0.06, 0.2]}
  - {t: 7.0, position: [0, 0, 0.06]}
  - {t: 8.0, position: [0, 0, 0]}
