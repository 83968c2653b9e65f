# Hop it 3 cm forward, and open and close the lid, all in less time.
object: box
keyposes:
  - {t: 0.9}
  - {t: 1.9, position: [0.02, 0, 0.12]}
  - {t: 2.9, position: [0.03, 0, 0]}
  - {t: 4.5}
  - {t: 5.7, hinge_deg: 65}
  - {t: 7.0, hinge_deg: 0}
