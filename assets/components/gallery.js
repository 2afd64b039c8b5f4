// A gallery of given images. A click sends the image's position.
import { mounted } from "./lens.js";
import { Cards, Pictures } from "./pictures.js";

export default function gallery(component) {
  const { data } = component;
  const pictures = mounted(component, (root) => new Pictures(root));
  if (pictures.rows !== data.cards.columns.row.base64) pictures.page = 0;
  pictures.rows = data.cards.columns.row.base64;
  pictures.grid.style.setProperty("--card", `${data.width}px`);
  pictures.grid.classList.toggle("one-row", data.oneRow);
  const cards = new Cards(data.cards);
  pictures.show(cards, [...cards.row.keys()], {
    isFlagged: (at) => cards.flagged[at] === 1,
    onOpen: (at) => component.setTriggerValue("open", at),
    pageSize: data.pageSize,
    empty: data.empty,
  });
}
