// A Plotly figure. A click on a point, or on the name of its row, sends its `customdata`.
import { draw, el, listen, mounted } from "./lens.js";

/** Plotly reports no click on an axis label. This gives the `customdata` of that row's point. */
function rowNamedBy(target, traces) {
  const tick = target.closest(".ytick");
  if (!tick) return undefined;
  const y = [...tick.parentNode.querySelectorAll(".ytick")].indexOf(tick);
  const trace = traces.find((each) => each.y?.includes?.(y));
  return trace?.customdata?.[trace.y.indexOf(y)];
}

export default async function chart(component) {
  const node = mounted(component, (root) => root.appendChild(el("div")));
  if (node.shown !== component.data.figure) {
    node.shown = component.data.figure;
    await draw(node, JSON.parse(node.shown));
  }
  if (node.on && component.data.clickable) {
    node.classList.add("lens-clickable");
    listen(node, "plotly_click", ({ points }) => component.setTriggerValue("click", points[0].customdata));
    node.onclick = ({ target }) => {
      const row = rowNamedBy(target, node.data);
      if (row !== undefined) component.setTriggerValue("click", row);
    };
  }
}
