// A few pictures under a severity slider. Dragging looks frames up; release sends the stop.
import { el, mounted, plotly } from "./lens.js";
import { Cards, Pictures } from "./pictures.js";

export default async function strip(component) {
  // The first pictures are slow, and would take all of the browser's connections from the charts.
  await plotly();
  const { frames, at } = component.data;
  const view = mounted(component, (root) => {
    const label = el("strong");
    const slider = el("input", { type: "range", min: 0, step: 1, ariaLabel: "Severity" });
    root.classList.add("lens-strip");
    root.append(el("label", {}, label, slider));
    return { label, slider, pictures: new Pictures(root) };
  });
  const show = () => {
    const frame = frames[view.slider.valueAsNumber];
    const cards = new Cards(frame.cards);
    view.label.textContent = frame.label;
    view.pictures.show(cards, [...cards.row.keys()], {
      isFlagged: (position) => cards.flagged[position] === 1,
      onOpen: (position) => component.setTriggerValue("open", position),
      pageSize: cards.length,
    });
  };
  view.slider.max = frames.length - 1;
  // A rerun for any other reason must not pull the slider from under the pointer.
  if (view.at !== at) view.slider.value = view.at = at;
  view.slider.oninput = show;
  view.slider.onchange = () => component.setTriggerValue("slide", view.slider.valueAsNumber);
  view.slider.onpointerenter = () => frames.forEach(preload);
  show();
}

function preload(frame) {
  const cards = new Cards(frame.cards);
  for (const row of cards.row) el("img", { src: `/lens/picture/${cards.analysis}/${row}` });
}
