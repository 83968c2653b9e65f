# Slide it 10 cm away from the robots, and tip the head back as far as it goes.
version: 1
object: mixer
keyposes:
  - {t: 1.0}
  - {t: 3.5, position: [0.1, 0, 0]}
  - {t: 5.5}
  - {t: 8.0, hinge_deg: 45}
  - {t: 8.5}
