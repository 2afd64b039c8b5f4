// The map. Hovering shows an image, a click sends its row, and a lasso sends only its outline.
import { draw, el, listen, mounted, unpack } from "./lens.js";
import { Points } from "./map_points.js";
import { Cards } from "./pictures.js";

const TOOLS = { lasso: "Lasso", pan: "Move" };
const CLICK = 4; // pixels that the mouse may slip during a click

export default function map(component) {
  return mounted(component, (root) => new ImageMap(root, component.data.tools)).update(component);
}

class ImageMap {
  constructor(root, hasTools) {
    this.tool = hasTools ? "lasso" : false;
    this.plot = el("div", { className: "lens-plot" });
    this.points = new Points(this.plot);
    this.ring = el("div", { className: "lens-ring" });
    this.tip = el("div", { className: "lens-tip" });
    this.pointer = el("div", { className: "lens-pointer", hidden: true }, this.ring, this.tip);
    this.tools = el("div", { className: "lens-segments lens-tools" });
    const box = el("div", { className: "lens-map" }, this.points.canvas, this.plot, this.pointer, hasTools && this.tools);
    root.append(box);
    box.onpointermove = (event) => this.hover(event);
    box.onpointerleave = () => (this.pointer.hidden = true);
    // Plotly covers the page while the button is down, so the release is heard on the window.
    box.onpointerdown = (down) => {
      const found = down.button === 0 && this.pointAt(down);
      const release = (up) => {
        const still = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) < CLICK;
        if (found && still) this.component.setTriggerValue("open", found.row);
      };
      window.addEventListener("pointerup", release, { once: true, capture: true });
    };
    this.showTools();
  }

  async update(component) {
    const { data } = component;
    const before = this.data;
    Object.assign(this, { component, data, cards: new Cards(data.cards) });
    if (data.reveals > before?.reveals) this.plot.scrollIntoView({ behavior: "smooth", block: "center" });
    if (before?.figure === data.figure && before.selected?.base64 === data.selected?.base64) return;
    const figure = JSON.parse(data.figure);
    const { xaxis, yaxis, height } = figure.layout;
    this.plot.style.height = `${height}px`; // the page does not jump when Plotly has loaded
    this.whole = { "xaxis.range": [...xaxis.range], "yaxis.range": [...yaxis.range] };
    if (before?.layoutId === data.layoutId && this.plot.layout) {
      [xaxis.range, yaxis.range] = [this.plot.layout.xaxis.range, this.plot.layout.yaxis.range];
    }
    const hidden = new Set(this.hiddenTraces.map((trace) => trace.name));
    const traces = this.points.take(figure.data, data.selected && unpack(data.selected));
    for (const trace of traces) if (hidden.has(trace.name)) trace.visible = "legendonly";
    if (data.tools) figure.layout.margin.t = 44; // room for the buttons
    const layout = { ...figure.layout, dragmode: this.tool, hovermode: false };
    this.Plotly = await draw(this.plot, { data: traces, layout }, { scrollZoom: data.tools, doubleClick: false });
    if (!this.plot.on) return; // removed meanwhile
    for (const event of ["plotly_afterplot", "plotly_relayouting", "plotly_relayout"]) {
      listen(this.plot, event, () => this.points.repaint());
    }
    listen(this.plot, "plotly_selected", (event) => event?.lassoPoints && this.lasso(event.lassoPoints));
    this.points.repaint();
  }

  get hiddenTraces() {
    return (this.plot.data ?? []).filter((trace) => trace.visible === "legendonly");
  }

  lasso({ x, y }) {
    this.component.setTriggerValue("lasso", {
      outline: x.map((value, at) => [value, y[at]]),
      hidden: this.hiddenTraces.map((trace) => Number(trace.legendgroup)),
    });
    setTimeout(() => this.Plotly.relayout(this.plot, { selections: [] }));
  }

  pointAt(event) {
    return this.Plotly && event.target.closest(".draglayer") && this.points.near(event);
  }

  hover(event) {
    const found = !event.buttons && this.pointAt(event);
    this.pointer.hidden = !found;
    if (!found) return;
    const { cards, points } = this;
    const { row, left, top } = found;
    const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = points.canvas;
    Object.assign(this.pointer.style, { left: `${offsetLeft + left}px`, top: `${offsetTop + top}px` });
    this.tip.classList.toggle("leftwards", left > offsetWidth / 2);
    this.tip.classList.toggle("upwards", top > offsetHeight / 2);
    this.tip.classList.toggle("flagged", cards.flagged[row] === 1);
    const source = `/lens/picture/${cards.analysis}/${row}`;
    if (this.tip.source === source) return;
    this.tip.source = source;
    const set = cards.sets[cards.set[row]];
    const lines = [...new Set([...cards.caption(row), set])].filter(Boolean);
    this.tip.replaceChildren(el("img", { src: source, alt: "" }), ...lines.map((line) => el("span", {}, line)));
  }

  showTools() {
    const choose = (tool) => {
      this.tool = tool;
      this.Plotly?.relayout(this.plot, { dragmode: tool });
      this.showTools();
    };
    this.tools.replaceChildren(
      ...Object.entries(TOOLS).map(([tool, label]) =>
        el("button", { ariaPressed: tool === this.tool, onclick: () => choose(tool) }, label),
      ),
      el("button", { onclick: () => this.Plotly?.relayout(this.plot, structuredClone(this.whole)) }, "Show all"),
    );
  }
}
