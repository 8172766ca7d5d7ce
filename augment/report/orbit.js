"use strict";
// Draws the scenes of scenes.py, each on the canvas of its name.
function orbit(canvas, scenes, choice) {
  const context = canvas.getContext("2d");
  let turn = -0.45, tilt = 0.3, pointer = null;

  function draw() {
    const { dots, lines, texts } = scenes[choice ? choice.selectedIndex : 0];
    const width = canvas.clientWidth, height = canvas.clientHeight, style = getComputedStyle(canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "12px system-ui, sans-serif";
    context.textAlign = "center";
    context.textBaseline = "middle";

    function project([x, y, z]) {
      const across = x * Math.cos(turn) + z * Math.sin(turn), ahead = z * Math.cos(turn) - x * Math.sin(turn);
      const up = y * Math.cos(tilt) - ahead * Math.sin(tilt), depth = y * Math.sin(tilt) + ahead * Math.cos(tilt);
      const near = 5 / (5 - depth), scale = 0.46 * Math.min(width, height) * near;
      return { x: width / 2 + scale * across, y: height / 2 - scale * up, near };
    }

    for (const [from, to, name] of lines) {
      context.strokeStyle = colour(name);
      context.beginPath();
      for (const end of [from, to].map(project)) context.lineTo(end.x, end.y);
      context.stroke();
    }
    const radius = dots.length > 600 ? 1.6 : 4, colours = ["k0", "k1", "k2"].map(colour);
    let named = null, nearest = 10;
    for (const dot of dots.map((each) => ({ ...project(each), kind: each[3], name: each[4] })).sort((a, b) => a.near - b.near)) {
      context.fillStyle = colours[dot.kind];
      context.globalAlpha = Math.min(1, dot.near ** 4);
      context.beginPath();
      context.arc(dot.x, dot.y, radius * dot.near ** 2, 0, 2 * Math.PI);
      context.fill();
      const distance = pointer ? Math.hypot(dot.x - pointer.x, dot.y - pointer.y) : Infinity;
      if (distance < nearest) [named, nearest] = [dot, distance];
    }
    context.globalAlpha = 1;
    context.fillStyle = colour("faint");
    for (const text of texts) {
      const { x, y } = project(text);
      context.fillText(text[3], x, y);
    }
    if (named) {
      const span = context.measureText(named.name).width + 10;
      context.fillStyle = colour("ink");
      context.fillRect(named.x - span / 2, named.y - 28, span, 20);
      context.fillStyle = colour("paper");
      context.fillText(named.name, named.x, named.y - 18);
    }
  }

  function move(right, down) {
    turn += right / 150;
    tilt = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, tilt + down / 150));
    draw();
  }

  canvas.onpointerdown = (event) => {
    pointer = { x: event.offsetX, y: event.offsetY };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const before = pointer;
    pointer = { x: event.offsetX, y: event.offsetY };
    if (before && event.buttons) move(pointer.x - before.x, pointer.y - before.y);
    else draw();
  };
  canvas.onpointerleave = () => {
    pointer = null;
    draw();
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] }[event.key];
    if (step) {
      event.preventDefault();
      move(...step);
    }
  };
  if (choice) choice.onchange = draw;
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
  addEventListener("resize", draw);
  draw();
}

for (const [name, scenes] of Object.entries(JSON.parse(document.getElementById("scenes").textContent))) {
  orbit(document.getElementById(name), scenes, document.getElementById(`${name}-choice`));
}
