import { el, number, svg } from "./dom.js";

/** Draws a loss curve from [step, loss] points. */
export function curve(title, points) {
  const losses = points.map(([, loss]) => loss);
  const [low, high, last] = [Math.min(...losses), Math.max(...losses), points.at(-1)[0]];
  const place = ([step, loss]) =>
    `${55 + (255 * step) / last},${120 - (110 * (loss - low)) / (high - low || 1)}`;
  const label = (x, y, text) => svg("text", { x, y, "text-anchor": "end" }, text);
  const drawing = svg(
    "svg",
    { viewBox: "0 0 320 140", role: "img", "aria-label": `The loss of ${title}` },
    svg("path", { class: "axis", d: "M55 5V123H315" }),
    svg("polyline", { class: "curve", points: points.map(place).join(" ") }),
    label(50, 14, high.toPrecision(3)),
    label(50, 122, low.toPrecision(3)),
    label(312, 137, `step ${last}`),
  );
  return el("figure", {}, el("figcaption", {}, title), drawing);
}

/** Draws a bar for each [name, value] pair. */
export const bars = (pairs, max) =>
  el(
    "div",
    { class: "bars" },
    pairs.map(([name, value]) => [
      el("span", { title: name }, name),
      el("progress", { value, max, "aria-label": name }),
      el("span", {}, number(value)),
    ]),
  );

/** Draws a graph with each effect below its causes. `values` maps each name to its caption. */
export function graph(names, edges, values) {
  const depth = (name) =>
    Math.max(0, ...edges.filter(([, to]) => to === name).map(([from]) => depth(from) + 1));
  const layers = [];
  for (const name of names) (layers[depth(name)] ??= []).push(name);
  const width = 130 * Math.max(3, ...layers.map((layer) => layer.length));
  const places = new Map(
    layers.flatMap((layer, y) =>
      layer.map((name, x) => [name, [((x + 0.5) * width) / layer.length, 25 + 85 * y]]),
    ),
  );
  const arrow = {
    id: "arrow",
    viewBox: "0 0 8 8",
    refX: 8,
    refY: 4,
    markerWidth: 6,
    markerHeight: 6,
    orient: "auto",
  };
  const text = (x, y, words) => svg("text", { x, y, "text-anchor": "middle" }, words.slice(0, 18));
  return svg(
    "svg",
    {
      viewBox: `0 0 ${width} ${85 * layers.length - 30}`,
      role: "img",
      "aria-label": "Causes and their effects",
    },
    svg("marker", arrow, svg("path", { d: "M0 0L8 4L0 8z" })),
    edges.map(([from, to]) => {
      const [[x1, y1], [x2, y2]] = [places.get(from), places.get(to)];
      return svg("line", {
        class: "edge",
        x1,
        y1: y1 + 20,
        x2,
        y2: y2 - 21,
        "marker-end": "url(#arrow)",
      });
    }),
    [...places].map(([name, [x, y]]) => [
      svg("rect", { class: "node", x: x - 58, y: y - 20, width: 116, height: 40, rx: 6 }),
      text(x, y - 3, name),
      text(x, y + 12, values.get(name)),
    ]),
  );
}

/** Draws a heat map from rows of values from 0 to 1. The browser smooths it when stretching it. */
export function heat(rows) {
  const canvas = el("canvas", {
    width: rows[0].length,
    height: rows.length,
    "aria-label": "Grad-CAM",
  });
  const pixels = rows
    .flat()
    .flatMap((value) => [255 * Math.min(1, 2 * value), 200 * value ** 2, 90 * (1 - value), 150]);
  canvas
    .getContext("2d")
    .putImageData(new ImageData(Uint8ClampedArray.from(pixels), canvas.width), 0, 0);
  return canvas;
}

/** Outlines boxes. Each is [left, top, right, bottom], in fractions of the image's size. */
export const boxes = (corners) =>
  svg(
    "svg",
    { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
    corners.map(([x, y, right, bottom]) =>
      svg("rect", { class: "region", x, y, width: right - x, height: bottom - y }),
    ),
  );
