// A slider and a play button under the plots, which swap their traces and keep their view.

const { stops, pause } = figures[0];
const bar = document.body.appendChild(document.createElement("footer"));
bar.style = "display: flex; gap: 12px; align-items: center; padding: 0 20px 16px";
bar.innerHTML = `<button style="width: 5em">Play</button>
  <input type="range" aria-label="Time" style="flex: 1" max="${stops.length - 1}" value="0">
  <output style="width: 25%; overflow-wrap: anywhere"></output>`;
const [button, slider, label] = bar.children;
label.textContent = stops[0];
for (const plot of plots) Plotly.Plots.resize(plot);

const steps = figures.map(({ data, later }) => [data, ...later]);
async function show() {
  const stop = slider.valueAsNumber;
  const named = (trace) => ({
    ...trace,
    text: trace.labels ? trace.customdata.map((index) => trace.labels[index]) : trace.text,
  });
  await Promise.all(
    plots.map((plot, panel) => Plotly.react(plot, steps[panel][stop].map(named), plot.layout)),
  );
  label.textContent = stops[stop];
}

let playing = null;
async function play(run) {
  while (playing === run) {
    slider.value = (slider.valueAsNumber + 1) % stops.length;
    await Promise.all([show(), new Promise((resume) => setTimeout(resume, pause))]);
  }
}

slider.addEventListener("input", show);
button.addEventListener("click", () => {
  playing = playing ? null : Symbol();
  button.textContent = playing ? "Pause" : "Play";
  if (playing) play(playing);
});
