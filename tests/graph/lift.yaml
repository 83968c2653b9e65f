# A short goal that the policy of `box` was not trained on.
object: box
keyposes: [{t: 1.0}, {t: 2.5, position: [0, 0, 0.12]}, {t: 4.0, rpy_deg: [0, 0, -10]}]
