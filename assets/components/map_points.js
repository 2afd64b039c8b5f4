// A map's points, painted on a canvas under its Plotly chart: 100,000 of them need no WebGL.
import { el, unpack } from "./lens.js";

const DTYPES = { f4: "float32", i4: "int32" };
const REACH = 14; // pixels within which the pointer finds a point
const PALE = 0.14;

const values = ({ dtype, bdata }) => unpack({ dtype: DTYPES[dtype], base64: bdata });

export class Points {
  constructor(plot) {
    this.plot = plot;
    this.canvas = el("canvas");
    this.layers = [];
  }

  /** Take the points out of a figure's traces. Returns empty traces, which make the legend. */
  take(traces, selected) {
    this.selected = selected;
    this.layers = traces.map((trace) => ({ ...trace, x: values(trace.x), y: values(trace.y), rows: values(trace.customdata) }));
    return traces.map((trace) => ({ ...trace, x: [null], y: [null], customdata: undefined }));
  }

  /** The layers that the legend has not hidden. */
  get visible() {
    return this.layers.filter((_, at) => this.plot.data[at]?.visible !== "legendonly");
  }

  /** Functions from the map's coordinates to the canvas's pixels. */
  get scales() {
    const { xaxis, yaxis } = this.plot._fullLayout;
    const [[left, right], [bottom, top]] = [xaxis.range, yaxis.range];
    return [(x) => ((x - left) / (right - left)) * xaxis._length, (y) => ((top - y) / (top - bottom)) * yaxis._length];
  }

  repaint() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.plot._fullLayout?.xaxis) this.paint();
    });
  }

  paint() {
    const { xaxis, yaxis } = this.plot._fullLayout;
    const [width, height, ratio] = [xaxis._length, yaxis._length, devicePixelRatio];
    Object.assign(this.canvas, { width: width * ratio, height: height * ratio });
    Object.assign(this.canvas.style, { left: `${xaxis._offset}px`, top: `${yaxis._offset}px`, width: `${width}px`, height: `${height}px` });
    const pen = this.canvas.getContext("2d");
    pen.scale(ratio, ratio);
    const [toX, toY] = this.scales;
    for (const pale of this.selected ? [true, false] : [false]) {
      for (const { x, y, rows, marker } of this.visible) {
        pen.fillStyle = pen.strokeStyle = marker.color;
        pen.globalAlpha = marker.opacity * (pale ? PALE : 1);
        pen.lineWidth = marker.size / 4;
        for (let at = 0; at < x.length; at++) {
          const [left, top] = [toX(x[at]), toY(y[at])];
          const inView = left >= 0 && top >= 0 && left <= width && top <= height;
          if (inView && (!this.selected || Boolean(this.selected[rows[at]]) !== pale)) stamp(pen, left, top, marker);
        }
      }
    }
  }

  /** The point nearest to a mouse event, as { row, left, top } on the canvas, if one is in reach. */
  near(event) {
    const box = this.canvas.getBoundingClientRect();
    const [toX, toY] = this.scales;
    let [found, least] = [null, REACH ** 2];
    for (const { x, y, rows } of this.visible) {
      for (let at = 0; at < x.length; at++) {
        const [left, top] = [toX(x[at]), toY(y[at])];
        const gap = (box.left + left - event.clientX) ** 2 + (box.top + top - event.clientY) ** 2;
        if (gap <= least) [found, least] = [{ row: rows[at], left, top }, gap];
      }
    }
    return found;
  }
}

function stamp(pen, left, top, { size, symbol }) {
  const half = size / 2;
  if (size < 3.5 || (symbol && size < 5)) return pen.fillRect(left - half, top - half, size, size); // far quicker
  pen.beginPath();
  if (!symbol) {
    pen.arc(left, top, half, 0, 2 * Math.PI);
    return pen.fill();
  }
  for (const arm of [0.8 * half, -0.8 * half]) {
    pen.moveTo(left - arm, top - 0.8 * half);
    pen.lineTo(left + arm, top + 0.8 * half);
  }
  pen.stroke();
}
