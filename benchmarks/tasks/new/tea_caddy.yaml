# Lift it, bring it nearer, set it down turned, and open the lid.
object: tea_caddy.urdf
keyposes:
  - {t: 1.0}
  - {t: 2.5, position: [-0.05, 0, 0.14]}
  - {t: 4.5, position: [0.02, 0.01, 0], rpy_deg: [0, 0, -15]}
  - {t: 6.5}
  - {t: 8.5, hinge_deg: 70}
