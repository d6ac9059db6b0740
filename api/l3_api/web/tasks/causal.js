// The factors are shown in the causal graph, with any changes that an intervention made.
import { graph } from "../charts.js";
import { el, number, options } from "../dom.js";

const MOST_LEVELS = 200;

export function answer({ factors, intervened = factors }, manifest) {
  const text = (name) =>
    intervened[name] === factors[name]
      ? number(factors[name])
      : `${number(factors[name])} → ${number(intervened[name])}`;
  const names = Object.keys(manifest.labels);
  return graph(names, manifest.graph, new Map(names.map((name) => [name, text(name)])));
}

export function interventionInput(levels) {
  const stride = Math.ceil(levels.length / MOST_LEVELS);
  const offered = levels.filter((_, index) => index % stride === 0);
  return el("select", {}, options(offered.map((level) => [level, level])));
}
