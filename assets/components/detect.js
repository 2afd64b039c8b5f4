// Detect: the threshold, its counts, charts and gallery, linked without the server.
// Cards come most unusual first, so at any stop the flagged ones are the first `stop.flagged`.
import { DetectCharts } from "./detect_charts.js";
import { el, mounted, number, unpack } from "./lens.js";
import { Cards, Pictures } from "./pictures.js";

const BORDERLINE = 24; // images on each side of the threshold

export default function detect(component) {
  return mounted(component, (root) => new Detect(root)).update(component);
}

class Detect {
  constructor(root) {
    this.filter = { view: "Flagged", set: null, bins: null };
    this.headline = el("p", { className: "lens-headline" });
    this.rate = el("span");
    this.slider = el("input", { type: "range", min: 0, ariaLabel: "False-alarm rate" });
    this.slider.oninput = () => this.moveTo(this.slider.valueAsNumber);
    this.slider.onchange = () => this.commit();
    this.tiles = el("div", { className: "lens-tiles" });
    this.prevalence = el("select", { ariaLabel: "Share of unfamiliar images", onchange: () => this.render() });
    this.consequence = el("strong");
    this.whatIf = el("p", {}, "If ", this.prevalence, " of all images are unfamiliar, ", this.consequence);
    this.views = el("div", { className: "lens-segments" });
    this.counter = el("div", { className: "lens-counter" });
    root.append(this.headline, el("label", { className: "lens-slider" }, this.rate, this.slider), this.tiles);
    this.charts = new DetectCharts(root, {
      onDrag: (score) => this.moveTo(this.nearestStop(score)),
      onDrop: () => this.commit(),
      onRange: (bins) => this.narrow({ bins, view: bins ? "All" : this.filter.view }),
    });
    root.append(this.whatIf, el("div", { className: "lens-bar" }, this.views, this.counter));
    this.pictures = new Pictures(root);
  }

  async update(component) {
    const { data } = component;
    const previous = this.data;
    const rate = previous && this.stop.rate;
    Object.assign(this, { component, data, cards: new Cards(data.cards), bin: unpack(data.bin) });
    if (previous?.scoresId !== data.scoresId) Object.assign(this.filter, { bins: null, set: null });
    if (previous?.chosenClass !== data.chosenClass && data.chosenView) this.filter.view = data.chosenView;
    if (!previous) {
      this.prevalence.append(...data.prevalences.map((label) => el("option", {}, label)));
      this.prevalence.selectedIndex = data.prevalence;
    }
    this.slider.max = data.stops.length - 1;
    // A reply to anything but the last move must not pull the threshold out of the user's hand.
    if (this.unanswered === data.answers) this.unanswered = null;
    const isHeld = (this.moving || this.unanswered) && previous.scoresId === data.scoresId;
    const held = isHeld ? data.stops.findIndex((stop) => stop.rate === rate) : -1;
    this.slider.value = held < 0 ? data.stop : held;
    this.render();
    await this.charts.update(data, this.stop);
    this.charts.setThreshold(this.stop);
    this.showSelection();
  }

  get stop() {
    return this.data.stops[this.slider.valueAsNumber];
  }

  nearestStop(score) {
    const gaps = this.data.stops.map((stop) => Math.abs(stop.threshold - score));
    return gaps.indexOf(Math.min(...gaps));
  }

  moveTo(position) {
    this.moving = true;
    this.slider.value = position;
    this.render();
    this.charts.setThreshold(this.stop);
  }

  commit() {
    this.moving = false;
    this.unanswered = String(Math.random());
    this.component.setTriggerValue("rate", { rate: this.stop.rate, id: this.unanswered });
  }

  narrow(changes) {
    Object.assign(this.filter, changes);
    this.pictures.page = 0;
    this.render();
    this.showSelection();
  }

  /** The positions that pass the filters on set, class and score. */
  selection() {
    const { set, bins } = this.filter;
    const { cards, bin, data } = this;
    return [...cards.row.keys()].filter(
      (at) =>
        (set === null || cards.set[at] === set) &&
        (data.chosenClass === null || (cards.names[cards.label[at]] || cards.sets[cards.set[at]]) === data.chosenClass) &&
        (bins === null || (bin[at] >= bins[0] && bin[at] <= bins[1])),
    );
  }

  get isNarrowed() {
    return this.filter.set !== null || this.filter.bins !== null || this.data.chosenClass !== null;
  }

  showSelection() {
    this.charts.setSelection(this.isNarrowed ? this.selection() : null, this.cards.set, this.bin);
  }

  /** The positions in each view that the sets allow. */
  inViews() {
    const selected = this.selection();
    const flagged = selected.filter((at) => at < this.stop.flagged);
    const passed = selected.slice(flagged.length);
    const roles = this.data.sets.map((set) => set.role);
    const among = (positions, role) =>
      roles.includes(role) && positions.filter((at) => roles[this.cards.set[at]] === role);
    return {
      Flagged: flagged,
      Borderline: [...flagged.slice(-BORDERLINE / 2), ...passed.slice(0, BORDERLINE / 2)],
      Missed: among(passed.toReversed(), "novel"),
      "Falsely flagged": among(flagged, "known"),
      All: selected,
    };
  }

  render() {
    const { stop, data, filter } = this;
    this.headline.textContent = stop.headline;
    this.rate.replaceChildren("False-alarm rate ", el("strong", {}, stop.label), el("small", {}, stop.interval));
    this.whatIf.hidden = !stop.consequences.length;
    this.consequence.textContent = stop.consequences[this.prevalence.selectedIndex];
    this.tiles.replaceChildren(...data.sets.map((set, position) => this.tile(set, position)));

    const views = this.inViews();
    if (!views[filter.view]) filter.view = "Flagged";
    const buttons = Object.entries(views).map(([view, positions]) => {
      const properties = { ariaPressed: view === filter.view, onclick: () => this.narrow({ view }) };
      return positions && el("button", properties, view, el("small", {}, number(positions.length)));
    });
    this.views.replaceChildren(...buttons.filter(Boolean));
    const shown = views[filter.view];
    const send = (event, extra) => this.component.setTriggerValue(event, { runs: runsOf(shown), ...extra });
    this.counter.replaceChildren(
      el("span", {}, [data.chosenClass, `${number(shown.length)} of ${number(this.cards.length)}`].filter(Boolean).join(": ")),
      el("button", { disabled: !this.isNarrowed, onclick: () => this.clear() }, "Clear"),
      el("button", { disabled: !shown.length, onclick: () => send("export") }, "Export or mark"),
    );
    this.pictures.show(this.cards, shown, {
      isFlagged: (at) => at < stop.flagged,
      onOpen: (at) => send("open", { at }),
      pageSize: BORDERLINE,
      empty: "No image here. Move the threshold, or clear the selection.",
    });
  }

  tile(set, position) {
    const chosen = this.filter.set === position;
    const onclick = () => this.narrow({ set: chosen ? null : position, view: "Flagged" });
    const tile = el(
      "button",
      { className: "lens-tile", ariaPressed: chosen, onclick },
      el("span", {}, set.name),
      el("strong", {}, this.stop.shares[position], el("small", {}, set.verb)),
      el("small", {}, [this.stop.counts[position], set.note].filter(Boolean).join(" · ")),
    );
    tile.style.setProperty("--colour", set.colour);
    return tile;
  }

  clear() {
    this.narrow({ set: null, bins: null });
    if (this.data.chosenClass !== null) this.component.setTriggerValue("clear", true);
  }
}

/** [first, last] of each run of consecutive positions, which is far shorter to send. */
function runsOf(positions) {
  const runs = [];
  for (const at of positions) {
    if (runs.length && Math.abs(at - runs.at(-1)[1]) === 1) runs.at(-1)[1] = at;
    else runs.push([at, at]);
  }
  return runs;
}
