// A Plotly figure. A click on a point sends its `customdata`.
import { draw, el, listen, mounted } from "./lens.js";

export default async function chart(component) {
  const node = mounted(component, (root) => root.appendChild(el("div")));
  if (node.shown !== component.data.figure) {
    node.shown = component.data.figure;
    await draw(node, JSON.parse(node.shown));
  }
  if (node.on && component.data.clickable) {
    node.classList.add("lens-clickable");
    listen(node, "plotly_click", ({ points }) => component.setTriggerValue("click", points[0].customdata));
  }
}
