# Open the lid, close it, then lift the iron and hold it.
object: waffle_iron.urdf
keyposes:
  - {t: 1.0}
  - {t: 3.0, hinge_deg: 55}
  - {t: 5.0, hinge_deg: 0}
  - {t: 7.0}
  - {t: 8.5, position: [0, 0, 0.12]}
  - {t: 9.0}
