// The DOE lab: a slider over frames that Python has computed, for several models side by side.
import { draw, el, mounted } from "./lens.js";

const DIRECTIONS = ["Worst direction", "Random direction"];
const FIGURES = ["caught", "FPR95", "regret"];

export default function doeLab(component) {
  return mounted(component, (root) => new Lab(root, component.data)).update(component);
}

class Lab {
  constructor(root, { stops, chosen }) {
    this.direction = 0;
    this.strength = el("strong");
    this.slider = el("input", { type: "range", min: 0, max: stops.length - 1, value: 0, ariaLabel: "Perturbation strength" });
    this.slider.oninput = () => this.render();
    this.directions = DIRECTIONS.map((label, direction) =>
      el("button", { onclick: () => Object.assign(this, { direction }).render() }, label),
    );
    this.train = el("button", { onclick: () => this.component.setTriggerValue("train", this.chosen) }, "Train DOE with these →");
    this.chips = stops.slice(1).map((stop) => {
      const chip = el("button", { ariaPressed: chosen.includes(stop) }, stop);
      chip.onclick = () => {
        chip.ariaPressed = chip.ariaPressed !== "true";
        this.train.disabled = !this.chosen.length;
      };
      return chip;
    });
    this.columns = el("div", { className: "lens-lab-models" });
    this.regret = el("div");
    root.append(
      el(
        "div",
        { className: "lens-lab-controls" },
        el("label", { className: "lens-slider" }, el("span", {}, "Perturbation strength ", this.strength), this.slider),
        el("div", { className: "lens-segments" }, ...this.directions),
      ),
      this.columns,
      this.regret,
      el("div", { className: "lens-segments" }, "Strengths to train with:", ...this.chips, this.train),
    );
  }

  get chosen() {
    return this.chips.filter((chip) => chip.ariaPressed === "true").map((chip) => chip.textContent);
  }

  async update(component) {
    this.component = component;
    if (this.data?.id === component.data.id) return;
    const data = (this.data = component.data);
    const panels = data.models.map((model) => ({
      model,
      values: FIGURES.map(() => el("strong")),
      histogram: el("div", { className: "lens-histogram" }),
      roc: el("div", { className: "lens-roc" }),
    }));
    this.columns.replaceChildren(
      ...panels.map(({ model, values, histogram, roc }) => {
        const figures = values.map((value, at) => el("span", {}, value, el("small", {}, FIGURES[at])));
        return el("section", {}, el("header", { title: model.name }, model.name), el("p", {}, ...figures), histogram, roc);
      }),
    );
    const charts = panels.flatMap((panel) => ["histogram", "roc"].map((name) => [panel[name], panel.model[name]]));
    const drawing = [[this.regret, data.regret], ...charts].map(([node, figure]) => draw(node, JSON.parse(figure)));
    [this.Plotly] = await Promise.all(drawing);
    if (this.data !== data) return;
    this.panels = panels;
    this.render();
  }

  render() {
    const stop = this.slider.valueAsNumber;
    this.strength.textContent = this.slider.ariaValueText = this.data.stops[stop];
    this.directions.forEach((button, direction) => (button.ariaPressed = direction === this.direction));
    if (!this.panels) return;
    for (const { model, values, histogram, roc } of this.panels) {
      const frame = model.frames[this.direction][stop];
      values.forEach((value, at) => (value.textContent = frame.figures[at]));
      this.Plotly.restyle(histogram, { y: [frame.bars] }, 1);
      this.Plotly.restyle(roc, { x: [frame.roc[0]], y: [frame.roc[1]] }, 1);
    }
    this.Plotly.relayout(this.regret, { "shapes[0].x0": stop, "shapes[0].x1": stop });
  }
}
