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
    this.pictures = new Pictures((direction, stop) => this.component.setTriggerValue("open", { direction, stop }));
    root.append(
      el(
        "div",
        { className: "lens-lab-controls" },
        el("label", { className: "lens-slider" }, el("span", {}, "Perturbation strength ", this.strength), this.slider),
        el("div", { className: "lens-segments" }, ...this.directions),
      ),
      this.pictures.element,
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
    this.pictures.frames = component.data.pictures;
    if (this.data?.id === component.data.id) return this.render();
    const data = (this.data = component.data);
    const names = JSON.stringify(data.models.map((model) => model.name));
    if (names !== this.names) {
      this.names = names;
      this.sections = data.models.map(section);
      this.columns.replaceChildren(...this.sections.map(({ element }) => element));
    }
    const panels = data.models.map((model, at) => ({ ...this.sections[at], model }));
    const [direction, stop] = [this.direction, this.slider.valueAsNumber];
    // With the present frame in place, so that each chart is drawn once.
    const drawing = panels.flatMap(({ model, histogram, roc }) => {
      const frame = model.frames[direction][stop];
      const [bars, curves] = [model.histogram, model.roc].map((figure) => JSON.parse(figure));
      bars.data[1].y = frame.bars;
      [curves.data[1].x, curves.data[1].y] = frame.roc;
      return [draw(histogram, bars), draw(roc, curves)];
    });
    const regret = JSON.parse(data.regret);
    Object.assign(regret.layout.shapes[0], { x0: stop, x1: stop });
    this.panels = null;
    this.render();
    [this.Plotly] = await Promise.all([...drawing, draw(this.regret, regret)]);
    if (this.data !== data) return;
    this.panels = panels;
    this.drawn = `${direction} ${stop}`;
    this.render();
  }

  render() {
    const stop = this.slider.valueAsNumber;
    this.strength.textContent = this.slider.ariaValueText = this.data.stops[stop];
    this.directions.forEach((button, direction) => (button.ariaPressed = direction === this.direction));
    this.pictures.show(this.direction, stop);
    const frameOf = (model) => model.frames[this.direction][stop];
    this.data.models.forEach((model, column) => {
      this.sections[column].values.forEach((value, at) => (value.textContent = frameOf(model).figures[at]));
    });
    if (!this.panels || this.drawn === `${this.direction} ${stop}`) return;
    this.drawn = `${this.direction} ${stop}`;
    for (const { model, histogram, roc } of this.panels) {
      const frame = frameOf(model);
      this.Plotly.restyle(histogram, { y: [frame.bars] }, 1);
      this.Plotly.restyle(roc, { x: [frame.roc[0]], y: [frame.roc[1]] }, 1);
    }
    this.Plotly.relayout(this.regret, { "shapes[0].x0": stop, "shapes[0].x1": stop });
  }
}

/** One outlier, the image that the perturbation turns it into, and the difference. */
class Pictures {
  constructor(open) {
    const figure = (title, onclick) => {
      const [image, caption] = [el("img", { alt: title }), el("small")];
      const shown = onclick ? el("button", { onclick, title: "Open in Inspect" }, image) : image;
      return { image, caption, element: el("figure", {}, shown, el("figcaption", {}, el("strong", {}, title), caption)) };
    };
    this.outlier = figure("The outlier", () => open(0, 0));
    this.equivalent = figure("What it acts like", () => open(...this.at));
    this.change = figure("What changed, magnified");
    const figures = [this.outlier, this.equivalent, this.change].map(({ element }) => element);
    this.element = el("div", { className: "lens-lab-pictures" }, ...figures);
  }

  show(direction, stop) {
    this.at = [direction, stop];
    this.element.hidden = !this.frames;
    if (!this.frames) return;
    const [first, frame] = [this.frames[0][0], this.frames[direction][stop]];
    for (const [{ image, caption }, src, words] of [
      [this.outlier, first.image, first.verdict],
      [this.equivalent, frame.image, frame.verdict],
      [this.change, frame.change, frame.effect],
    ]) {
      image.src = src;
      caption.textContent = words;
    }
  }
}

/** One model's column. */
function section({ name }) {
  const values = FIGURES.map(() => el("strong"));
  const figures = values.map((value, at) => el("span", {}, value, el("small", {}, FIGURES[at])));
  const [histogram, roc] = ["histogram", "roc"].map((chart) => el("div", { className: `lens-${chart}` }));
  const element = el("section", {}, el("header", { title: name }, name), el("p", {}, ...figures), histogram, roc);
  return { element, values, histogram, roc };
}
