// Mark the partner of a clicked vertex. Plots 0 and 2 show the scan, and plot 1 the reference.

function mark(side, vertex) {
  const mesh = plots[side].data[0];
  const at = (axis) => [vertex < 0 ? [] : [mesh[axis][vertex]]];
  Plotly.restyle(plots[side], { x: at("x"), y: at("y"), z: at("z") }, 1);
}

plots.forEach((plot, side) => {
  let marked = null;
  plot.on("plotly_click", ({ points: [{ pointNumber: vertex }] }) => {
    // A 3D plot repeats the event in every frame for which the button is down.
    if (vertex === marked) return;
    marked = vertex;
    const partner = figures[side % 2].partners[vertex];
    for (const other of [0, 1, 2].filter((other) => other !== side)) {
      mark(other, other % 2 === side % 2 ? vertex : partner);
    }
  });
});
