# Lift it, and bring it 10 cm towards the robots.
object: box
keyposes:
  - {t: 1.0}
  - {t: 2.5, position: [0, 0, 0.15]}
  - {t: 3.1}
  - {t: 4.5, position: [-0.1, 0, 0.15]}
  - {t: 5.1}
