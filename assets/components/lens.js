// What all components share. Statistics stay in Python: scripts only look values up and draw.

/** Make an element. Strings among the children stay text. */
export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

export const number = (value) => value.toLocaleString("en-US");

const ARRAYS = { int32: Int32Array, uint8: Uint8Array, uint16: Uint16Array, float32: Float32Array };

/** The typed array that `components.packed` made. */
export function unpack({ dtype, base64 }) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length); // a loop is far quicker than `Uint8Array.from`
  for (let at = 0; at < letters.length; at++) bytes[at] = letters.charCodeAt(at);
  return new ARRAYS[dtype](bytes.buffer);
}

let plotlyLoaded;
export function plotly() {
  plotlyLoaded ??= new Promise((resolve, reject) => {
    const onload = () => resolve(window.Plotly);
    document.head.append(el("script", { src: "/lens/plotly.js", onload, onerror: reject }));
  });
  return plotlyLoaded;
}

const drawn = new Set();

function themeOf(node) {
  const style = getComputedStyle(node);
  return { "font.color": style.color, "font.family": style.fontFamily };
}

// Streamlit tells components nothing when the theme changes or they are removed.
setInterval(() => {
  for (const node of drawn) {
    if (!node.isConnected) {
      drawn.delete(node);
      node.resizing.disconnect();
      window.Plotly.purge(node);
    } else if (node.layout.font.color !== themeOf(node)["font.color"]) {
      window.Plotly.relayout(node, themeOf(node));
    }
  }
}, 500);

const OUT_OF_SIGHT_DELAY = 400; // milliseconds

/** What is on the screen is drawn first. Others follow in the order in which they were asked. */
function inTurn(node) {
  const wait = () =>
    new Promise((resolve) => {
      const go = () => resolve(observer.disconnect());
      const observer = new IntersectionObserver(([entry]) => entry.isIntersecting && go());
      observer.observe(node);
      setTimeout(go, OUT_OF_SIGHT_DELAY);
    });
  const { top, bottom } = node.getBoundingClientRect();
  return (node.turn = Promise.all([node.turn, (top > innerHeight || bottom < 0) && wait()]));
}

/** Draw or update a figure in the page's theme, and keep it as wide as `node`. */
export async function draw(node, figure, config = {}) {
  node.style.height = `${figure.layout.height}px`; // before Plotly has loaded, so nothing jumps
  const [Plotly] = await Promise.all([plotly(), inTurn(node)]);
  const theme = themeOf(node);
  const font = { size: 12, color: theme["font.color"], family: theme["font.family"] };
  const modebar = { bgcolor: "transparent", color: "#8A8F98", activecolor: "#2F86C9" };
  const layout = { ...figure.layout, font, modebar, autosize: true };
  await Plotly.react(node, figure.data, layout, {
    displayModeBar: false,
    displaylogo: false,
    showTips: false,
    ...config,
  });
  if (!drawn.has(node)) {
    drawn.add(node);
    node.resizing = new ResizeObserver(() => {
      if (node.offsetParent && node.offsetWidth !== node._fullLayout?.width) Plotly.Plots.resize(node);
    });
    node.resizing.observe(node);
  }
  return Plotly;
}

/** Replace the handler of a Plotly event, so that redrawing does not pile handlers up. */
export function listen(node, event, handler) {
  node.removeAllListeners(event);
  node.on(event, handler);
}

/** The component's own element and state, which outlive reruns. `build` runs once. */
export function mounted(component, build) {
  let root = component.parentElement.querySelector(":scope > .lens");
  if (!root) {
    root = el("div", { className: "lens" });
    component.parentElement.append(root);
    root.view = build(root);
  }
  return root.view;
}
