// Light up the partner of the branch under the pointer, in the last trace of the other plot.

function light(side, chain) {
  const plot = plots[side];
  const inChain = (trace, at) => figures[side].chains[trace.edges[trace.customdata[at]]] === chain;
  const traces = plot.data.filter((trace) => trace.edges && chain >= 0);
  const along = (axis) => traces.flatMap((trace) => trace[axis].filter((_, at) => inChain(trace, at)));
  const axes = plot.layout.scene ? ["x", "y", "z"] : ["x", "y"];
  const lines = Object.fromEntries(axes.map((axis) => [axis, [along(axis)]]));
  Plotly.restyle(plot, lines, plot.data.length - 1);
}

const lit = [-1, -1];
function show(side, chain) {
  if (lit[side] !== chain) light(side, (lit[side] = chain));
}

plots.forEach((plot, side) => {
  // Redrawing the plot under the pointer would take its label away, so only the other is lit.
  plot.on("plotly_hover", ({ points: [point] }) => {
    show(1 - side, figures[side].chains[point.data.edges?.[point.customdata]] ?? -1);
  });
  plot.addEventListener("mouseenter", () => show(side, -1));
});
