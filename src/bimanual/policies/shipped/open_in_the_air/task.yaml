version: 1
object: object.urdf
keyposes:
- {t: 1.0}
- t: 2.5
  position: [0.0, 0.0, 0.15]
- {t: 3.0}
- {t: 5.0, hinge_deg: 60.0}
- {t: 5.5}
