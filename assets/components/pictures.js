// A paged grid of pictures, for every gallery.
import { el, number, unpack } from "./lens.js";

/** Looks up what `gallery.cards` packed, by position. */
export class Cards {
  constructor(data) {
    Object.assign(this, data);
    for (const [name, column] of Object.entries(data.columns)) this[name] = unpack(column);
    this.length = this.row.length;
  }

  caption(at) {
    if (this.captions) return [this.captions[at]];
    const [guess, label] = [this.names[this.prediction[at]], this.names[this.label[at]]];
    const said = guess && `“${guess}” ${this.confidence[at]}%`;
    return [label || this.sets[this.set[at]], said];
  }
}

export class Pictures {
  constructor(parent) {
    this.page = 0;
    this.grid = el("div", { className: "lens-grid" });
    this.pager = el("div", { className: "lens-pager" });
    parent.append(this.grid, this.pager);
  }

  /** Show the cards at `positions`. `onOpen` gets the place of a click among them. */
  show(cards, positions, { isFlagged, onOpen, pageSize, empty }) {
    const pages = Math.max(1, Math.ceil(positions.length / pageSize));
    this.page = Math.min(this.page, pages - 1);
    const start = this.page * pageSize;
    // Cards that stay are reused, so that dragging a threshold does not flicker.
    const before = new Map([...this.grid.children].map((card) => [card.identity, card]));
    const shown = positions.slice(start, start + pageSize).map((at, offset) => {
      const source = `/lens/picture/${cards.analysis}/${cards.row[at]}`;
      const identity = `${source} ${cards.heat} ${cards.caption(at)}`;
      const card =
        before.get(identity) ?? Object.assign(makeCard(source, cards.heat, cards.caption(at)), { identity });
      card.classList.toggle("flagged", isFlagged(at));
      card.dataset.mark = ["", "novel", "fine"][cards.mark[at]];
      card.onclick = () => onOpen(start + offset);
      return card;
    });
    this.grid.replaceChildren(...(shown.length ? shown : [el("p", { className: "lens-empty" }, empty)]));
    const turn = (label, step) =>
      el("button", {
        textContent: label,
        disabled: this.page + step < 0 || this.page + step >= pages,
        onclick: () => {
          this.page += step;
          this.show(cards, positions, { isFlagged, onOpen, pageSize, empty });
        },
      });
    const where = el("span", {}, `Page ${number(this.page + 1)} of ${number(pages)}`);
    this.pager.replaceChildren(...(pages > 1 ? [turn("Previous", -1), where, turn("Next", 1)] : []));
  }
}

function makeCard(source, heat, lines) {
  const picture = el("img", { src: source, alt: "", draggable: false });
  picture.onload = () => picture.classList.toggle("tiny", picture.naturalWidth <= 96);
  if (heat) {
    // The plain picture shows until the model has drawn the flaws, which may first have to load.
    const outlined = () => el("img", { src: `${source}?heat=${heat}`, onload: (e) => (picture.src = e.target.src) });
    picture.addEventListener("load", outlined, { once: true });
  }
  const captions = lines.filter(Boolean).map((line) => el("span", {}, line));
  return el("button", { className: "lens-card", title: lines.filter(Boolean).join("\n") }, picture, ...captions);
}
