// Draws capsules and boxes back to front on a 2D canvas, so that the report needs no WebGL and no library.
const COLOURS = {
  arm: [150, 172, 196], hand: [62, 66, 78], table: [205, 201, 194], support: [165, 161, 155],
  bottom: [217, 153, 77], top: [235, 182, 112],
};
// Corner i of a box has the signs of its bits: x, y, z. Faces wind anticlockwise seen from outside.
const FACES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]];
const DISTANCE = 2600, FOCAL = 2100, PIECE = 60;
const shade = (kind, light) => `rgb(${COLOURS[kind].map(value => value * light)})`;
const blend = (a, b, share) => a.map((value, axis) => value + (b[axis] - value) * share);

function draw(context, film, frame, yaw, pitch) {
  const {width, height} = context.canvas;
  let next = 1;
  const point = () => {
    const x = frame[next++] + 220, y = frame[next++], z = frame[next++] - 200;
    const towards = x * Math.cos(yaw) + y * Math.sin(yaw);
    return [
      y * Math.cos(yaw) - x * Math.sin(yaw),
      towards * Math.sin(pitch) - z * Math.cos(pitch),
      DISTANCE - towards * Math.cos(pitch) - z * Math.sin(pitch),
    ];
  };
  const trace = points => {
    context.beginPath();
    for (const [x, y, z] of points) context.lineTo(width / 2 + FOCAL * x / z, height / 2 + FOCAL * y / z);
  };
  const stroke = (colour, thickness) => {
    context.strokeStyle = colour;
    context.lineWidth = thickness;
    context.stroke();
  };
  const pieces = [];
  for (const [radius, kind] of film.capsules) {
    const ends = [point(), point()], depth = (ends[0][2] + ends[1][2]) / 2;
    pieces.push([depth - radius, () => {
      trace(ends);
      stroke(shade(kind, 0.75), 2 * FOCAL * radius / depth);
      stroke(shade(kind, 1.1), 1.4 * FOCAL * radius / depth);
    }]);
  }
  for (const kind of film.boxes) {
    const corners = Array.from({length: 8}, point);
    for (const face of FACES) {
      const [a, b, c, d] = face.map(index => corners[index]);
      const u = b.map((value, axis) => value - a[axis]), v = d.map((value, axis) => value - a[axis]);
      const normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
      if (normal[0] * a[0] + normal[1] * a[1] + normal[2] * a[2] >= 0) continue;
      if (kind === "goal") {
        pieces.push([-Infinity, () => { trace([a, b, c, d, a]); stroke("#15803d", 1.5); }]);
        continue;
      }
      const colour = shade(kind, 0.8 - 0.2 * (0.4 * normal[0] + normal[1]) / Math.hypot(...normal));
      // Large faces are cut up, since one depth cannot order them against what is near.
      const [across, along] = [u, v].map(side => kind === "table" ? 1 : Math.ceil(2 * Math.hypot(...side) / PIECE));
      const at = (i, j) => blend(blend(a, b, i / across), blend(d, c, i / across), j / along);
      for (let i = 0; i < across; i++) for (let j = 0; j < along; j++) {
        const quad = [at(i, j), at(i + 1, j), at(i + 1, j + 1), at(i, j + 1)];
        const depth = kind === "table" ? 1e9 : at(i + 0.5, j + 0.5)[2] + (kind === "support" ? PIECE : 0);
        pieces.push([depth, () => { trace(quad); context.fillStyle = colour; context.fill(); context.closePath(); stroke(colour, 1); }]);
      }
    }
  }
  context.clearRect(0, 0, width, height);
  context.lineCap = context.lineJoin = "round";
  pieces.sort((p, q) => q[0] - p[0] || 0).forEach(([, paint]) => paint());
}

for (const figure of document.querySelectorAll(".film")) {
  const film = JSON.parse(figure.querySelector("script").textContent), frames = film.frames;
  const [canvas, button, slider, clock] = ["canvas", "button", "input", "output"].map(tag => figure.querySelector(tag));
  let yaw = -0.9, pitch = 0.4, playing = true;
  const show = () => {
    draw(canvas.getContext("2d"), film, frames[slider.value], yaw, pitch);
    clock.textContent = `${frames[slider.value][0].toFixed(1)} s`;
  };
  const play = on => { playing = on; button.textContent = on ? "Pause" : "Play"; };
  slider.max = frames.length - 1;
  slider.oninput = () => { play(false); show(); };
  button.onclick = () => play(!playing);
  canvas.onpointermove = event => {
    if (!event.buttons) return;
    yaw -= event.movementX / 150;
    pitch = Math.min(1.5, Math.max(0, pitch + event.movementY / 150));
    show();
  };
  setInterval(() => {
    if (!playing) return;
    slider.value = (slider.valueAsNumber + 1) % frames.length;
    show();
  }, Math.max(30, 1000 * frames.at(-1)[0] / frames.length));
  show();
}
