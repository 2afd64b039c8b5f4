// Pictures with a pair of mark buttons each. A click on the picture sends its position.
import { el, mounted } from "./lens.js";
import { Cards, Pictures } from "./pictures.js";

const TITLES = { novel: "Novel", fine: "Fine" };

class Marking {
  constructor(root) {
    this.pictures = new Pictures(root);
    // Clicks can outrun the server, so each one sends all the marks that it has not confirmed.
    this.pending = {};
  }

  update(component) {
    this.component = component;
    this.cards = new Cards(component.data.cards);
    const rows = [...this.cards.row];
    for (const [row, mark] of Object.entries(this.pending)) {
      const at = rows.indexOf(Number(row));
      if (at < 0 || this.stored(at) === mark) delete this.pending[row];
    }
    const identity = `${this.cards.analysis} ${rows} ${this.cards.flagged}`;
    if (identity !== this.identity) this.build(rows);
    this.identity = identity;
    this.paint();
  }

  build(rows) {
    const { grid } = this.pictures;
    this.pictures.show(this.cards, [...rows.keys()], {
      isFlagged: (at) => this.cards.flagged[at] === 1,
      onOpen: (at) => this.component.setTriggerValue("open", at),
      pageSize: rows.length,
    });
    const button = (at, value) => el("button", { value, onclick: () => this.toggle(at, value) }, TITLES[value]);
    const cell = (card, at) => el("div", { className: "lens-marking" }, card, button(at, "novel"), button(at, "fine"));
    grid.replaceChildren(...[...grid.children].map(cell));
  }

  stored(at) {
    return ["", "novel", "fine"][this.cards.mark[at]];
  }

  current(at) {
    return this.pending[this.cards.row[at]] ?? this.stored(at);
  }

  toggle(at, mark) {
    this.pending[this.cards.row[at]] = this.current(at) === mark ? "" : mark;
    this.paint();
    this.component.setTriggerValue("mark", { ...this.pending });
  }

  paint() {
    [...this.pictures.grid.children].forEach(({ children: [card, ...buttons] }, at) => {
      card.dataset.mark = this.current(at);
      for (const button of buttons) button.ariaPressed = button.value === this.current(at);
    });
  }
}

export default function marking(component) {
  mounted(component, (root) => new Marking(root)).update(component);
}
