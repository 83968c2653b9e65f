# Lift it 10 cm, set it down, and open the blades.
version: 1
object: scissors
keyposes:
  - {t: 1.0}
  - {t: 2.5, position: [0, 0, 0.1]}
  - {t: 3.0}
  - {t: 4.5, position: [0, 0, 0]}
  - {t: 6.5}
  - {t: 8.5, hinge_deg: 60}
  - {t: 9.0}
