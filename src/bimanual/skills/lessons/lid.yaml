# Open and close the lid twice.
object: box
keyposes:
  - {t: 1.0}
  - {t: 2.5, hinge_deg: 60}
  - {t: 3.1}
  - {t: 4.6, hinge_deg: 0}
  - {t: 5.2}
  - {t: 6.7, hinge_deg: 60}
  - {t: 7.3}
  - {t: 8.8, hinge_deg: 0}
  - {t: 9.4}
