# Lift the bottle, carry it to the left, tip it away from the robots, and put it back.
object: ketchup
keyposes:
  - {t: 1.0}
  - {t: 2.5, position: [0, 0, 0.15]}
  - {t: 4.0, position: [0, 0.12, 0.15]}
  - {t: 5.5, rpy_deg: [0, 35, 0]}
  - {t: 7.0, position: [0, 0, 0.12], rpy_deg: [0, 0, 0]}
  - {t: 8.5, position: [0, 0, 0]}
