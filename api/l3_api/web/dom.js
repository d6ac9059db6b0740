// These helpers build elements only from nodes and text, so that users' text never becomes markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const el = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const section = (title, ...children) => el("section", {}, el("h2", {}, title), children);
export const field = (title, input) => el("label", {}, title, input);
export const link = (hash, text) => el("a", { href: `#${hash}` }, text);
export const status = (text) => el("strong", { class: text }, text);
export const note = (...text) => el("p", { class: "faint" }, text);
export const when = (time) => new Date(time).toLocaleString();
export const count = (number) => number.toLocaleString("en");

export const table = (header, rows) =>
  el(
    "table",
    {},
    el(
      "thead",
      {},
      el(
        "tr",
        {},
        header.map((title) => el("th", {}, title)),
      ),
    ),
    el(
      "tbody",
      {},
      rows.map((row) =>
        el(
          "tr",
          {},
          row.map((cell) => el("td", {}, cell)),
        ),
      ),
    ),
  );

export const options = (pairs) => pairs.map(([value, text]) => el("option", { value }, text));

export function number(value) {
  if (typeof value !== "number" || Number.isInteger(value)) return String(value ?? "");
  return Math.abs(value) < 0.001 ? value.toPrecision(2) : value.toFixed(3);
}

const ITEMS_SHOWN = 16;

/** Shows any JSON object as a table. Objects inside it become inner tables. */
export function valueTable(title, values) {
  const rows = Object.entries(values).map(([name, value]) => [name, anyValue(value)]);
  return table(title ? [title, "value"] : [], rows);
}

const isObject = (value) => value instanceof Object && !Array.isArray(value);

function anyValue(value) {
  if (isObject(value)) return valueTable(null, value);
  if (!Array.isArray(value)) return number(value);
  const items = value.slice(0, ITEMS_SHOWN);
  const rest = value.length > ITEMS_SHOWN && ` and ${count(value.length - ITEMS_SHOWN)} more`;
  if (items.length > 0 && items.every(isObject)) {
    const names = [...new Set(items.flatMap(Object.keys))];
    const rows = items.map((item) => names.map((name) => anyValue(item[name])));
    return [table(names, rows), rest];
  }
  const inline = (item) => (Array.isArray(item) ? ["[", anyValue(item), "]"] : anyValue(item));
  return [items.map((item, index) => [index > 0 && ", ", inline(item)]), rest];
}

export function progressBar(progress) {
  if (!progress) return el("progress");
  const { stage, done, total } = progress;
  return [
    note(`${stage}: ${count(done)} of ${count(total)}`),
    el("progress", { value: done, max: total }),
  ];
}

/** Returns an element for error messages, and a wrapper that shows a handler's errors in it. */
export function problems() {
  const shown = el("p", { class: "problem", role: "alert" });
  const guarded = (handler) => async (event) => {
    const button =
      event?.submitter ?? (event?.currentTarget?.type === "button" && event.currentTarget);
    event?.preventDefault?.();
    fill(shown);
    if (button) button.disabled = true;
    try {
      await handler(event);
    } catch (error) {
      fill(shown, error.message);
    } finally {
      if (button) button.disabled = false;
    }
  };
  return [shown, guarded];
}

export const button = (text, onclick) => el("button", { type: "button", onclick }, text);

export function chooser(text, attributes, take) {
  const onchange = ({ target }) => {
    const files = [...target.files];
    target.value = ""; // This lets the user choose the same file again.
    if (files.length) take(files);
  };
  return el(
    "label",
    { class: "button" },
    text,
    el("input", { type: "file", onchange, ...attributes }),
  );
}

export function dropZone(take, ...children) {
  const zone = el("section", { class: "drop" }, children);
  for (const name of ["dragover", "dragleave", "drop"]) {
    zone.addEventListener(name, (event) => {
      event.preventDefault();
      zone.classList.toggle("over", name === "dragover");
      if (name === "drop") take(event.dataTransfer);
    });
  }
  return zone;
}

/** Polls `get` and draws each new state, until `draw` returns true or `element` leaves the page. */
export async function follow(element, get, draw) {
  for (let last; ;) {
    const state = await get().catch((error) => {
      if (last === undefined || !error.isTemporary) throw error;
    });
    if (state !== undefined && JSON.stringify(state) !== last) {
      last = JSON.stringify(state);
      if (await draw(state)) return state;
    }
    await new Promise((resolve) => setTimeout(resolve, 700));
    if (!element.isConnected) return state;
  }
}
