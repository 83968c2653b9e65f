# Open the lid wide, close it, and open it again.
object: box
keyposes:
  - {t: 1.5}
  - {t: 3.5, hinge_deg: 75}
  - {t: 4.0}
  - {t: 5.5, hinge_deg: 5}
  - {t: 7.0, hinge_deg: 50}
  - {t: 8.0}
