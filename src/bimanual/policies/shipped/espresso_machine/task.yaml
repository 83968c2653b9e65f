version: 1
object: object.urdf
keyposes:
- {t: 1.0}
- t: 3.5
  position: [0.1, 0.0, 0.0]
- {t: 5.5}
- {t: 8.0, hinge_deg: 60.0}
- {t: 8.5}
