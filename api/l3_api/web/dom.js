// Elements are only ever built from nodes and text, so that no name or question becomes markup.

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

export function progressBar(progress) {
  if (!progress) return el("progress");
  const { stage, done, total } = progress;
  return [
    note(`${stage}: ${count(done)} of ${count(total)}`),
    el("progress", { value: done, max: total }),
  ];
}

/** A place for failures, and a wrapper that sends a handler's there. */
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
    target.value = ""; // So that the same file can be chosen again.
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

/** Shows each new state of something, until `draw` returns true or the element has left the page. */
export async function follow(element, get, draw) {
  for (let last; ;) {
    const state = await get().catch((error) => {
      if (last === undefined || !error.mayPass) throw error;
    });
    if (state !== undefined && JSON.stringify(state) !== last) {
      last = JSON.stringify(state);
      if (await draw(state)) return state;
    }
    await new Promise((resolve) => setTimeout(resolve, 700));
    if (!element.isConnected) return state;
  }
}
