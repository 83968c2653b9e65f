version: 1
object: object.urdf
keyposes:
- {t: 1.0}
- t: 4.0
  position: [0.0, 0.0, 0.15]
- {t: 6.0}
- {t: 7.0, hinge_deg: 60.0}
- {t: 8.0}
