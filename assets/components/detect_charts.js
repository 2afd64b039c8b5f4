// Detect's histogram, with its draggable threshold, and the ROC and precision-recall curves.
import { draw, el, listen } from "./lens.js";

/** Where a stop lies on the ROC curves, and on the precision-recall curves. */
const pointsAt = (stop) => [
  { x: stop.recalls.map(() => stop.false_share), y: stop.recalls },
  { x: stop.recalls, y: stop.precisions },
];

export class DetectCharts {
  constructor(parent, { onDrag, onDrop, onRange }) {
    this.onRange = onRange;
    [this.histogram, this.roc, this.precision] = ["histogram", "roc", "precision"].map((name) =>
      el("div", { className: `lens-${name}` }),
    );
    this.handle = el("div", { className: "lens-handle", title: "Drag the threshold" }, el("span", {}, "◂ ▸"));
    this.flaggedSide = el("div", { className: "lens-flagged-side" }, "flagged");
    this.handle.onpointerdown = (event) => this.handle.setPointerCapture(event.pointerId);
    this.handle.onpointermove = (event) => {
      if (!this.handle.hasPointerCapture(event.pointerId)) return;
      const axis = this.histogram._fullLayout.xaxis;
      onDrag(axis.p2l(event.clientX - this.histogram.getBoundingClientRect().left - axis._offset));
    };
    this.handle.onpointerup = onDrop;
    const titled = (title, ...content) => el("figure", {}, el("figcaption", {}, title), ...content);
    const scores = el("div", { className: "lens-overlaid" }, this.flaggedSide, this.histogram, this.handle);
    this.box = el(
      "div",
      { className: "lens-charts" },
      titled("Scores: drag the line, or select a range", scores),
      titled("The trade-off (ROC)", this.roc),
      titled("Precision and recall", this.precision),
    );
    parent.append(this.box);
  }

  async update(data, stop) {
    this.edges = data.edges;
    this.box.classList.toggle("alone", !data.roc);
    if (this.shown === data.histogram) return;
    this.shown = data.histogram;
    const histogram = JSON.parse(data.histogram);
    Object.assign(histogram.layout, { dragmode: "select", selectdirection: "h" });
    histogram.layout.xaxis.fixedrange = false;
    this.totals = histogram.data;
    this.sizes = data.sets.map((set) => set.size);
    this.selecting = false;
    this.Plotly = await draw(this.histogram, { ...histogram, data: [...this.totals] }, { doubleClick: false });
    listen(this.histogram, "plotly_afterplot", () => this.placeHandle());
    listen(this.histogram, "plotly_click", ({ points }) => this.onRange([points[0].pointIndex, points[0].pointIndex]));
    listen(this.histogram, "plotly_selected", (event) => {
      if (event?.range) this.onRange(event.range.x.map((x) => this.binAt(x)));
    });
    if (data.roc) {
      const curves = [data.roc, data.precision].map((figure) => JSON.parse(figure));
      // With the threshold's points in place, so that each chart is drawn once.
      pointsAt(stop).forEach((points, at) => Object.assign(curves[at].data.at(-1), points));
      this.marked = stop;
      await Promise.all([draw(this.roc, curves[0]), draw(this.precision, curves[1])]);
    }
  }

  binAt(score) {
    return this.edges.slice(1, -1).filter((edge) => edge < score).length;
  }

  setThreshold(stop) {
    this.stop = stop;
    this.placeHandle();
    if (!stop.recalls.length || !this.precision.data || stop === this.marked) return;
    this.marked = stop;
    pointsAt(stop).forEach(({ x, y }, at) => {
      const chart = [this.roc, this.precision][at];
      this.Plotly.restyle(chart, { x: [x], y: [y] }, chart.data.length - 1);
    });
  }

  placeHandle() {
    const { xaxis, yaxis } = this.histogram._fullLayout ?? {};
    if (!xaxis || !this.stop) return;
    const left = Math.min(Math.max(xaxis.l2p(this.stop.threshold), 0), xaxis._length);
    const place = { left: `${xaxis._offset + left}px`, top: `${yaxis._offset}px`, height: `${yaxis._length}px` };
    Object.assign(this.handle.style, place);
    Object.assign(this.flaggedSide.style, place, { width: `${xaxis._length - left}px` });
  }

  /** Draw the cards at `positions` over pale totals; null shows the totals alone. */
  setSelection(positions, setOf, binOf) {
    if (!this.histogram.layout || (!positions && !this.selecting)) return;
    this.selecting = Boolean(positions);
    const chosen = this.sizes.map((_, set) => {
      const total = this.totals[set];
      return { ...total, y: total.y.map(() => 0), opacity: 0.9, showlegend: false };
    });
    for (const at of positions ?? []) chosen[setOf[at]].y[binOf[at]] += 1 / this.sizes[setOf[at]];
    const pale = this.totals.map((total) => ({ ...total, opacity: 0.22 }));
    const traces = (positions ? [...pale, ...chosen] : this.totals).map((trace) => ({ ...trace, selectedpoints: null }));
    this.Plotly.react(this.histogram, traces, { ...this.histogram.layout, selections: [] });
  }
}
