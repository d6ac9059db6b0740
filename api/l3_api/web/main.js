import { setKey } from "./api.js";
import { dataset, datasets } from "./datasets.js";
import { el, field, fill, note, section } from "./dom.js";
import { experiment, experiments } from "./experiments.js";
import { model, models } from "./models.js";

const VIEWS = new Map([
  ["datasets", [datasets, dataset]],
  ["experiments", [experiments, experiment]],
  ["models", [models, model]],
]);
let visits = 0;

function askForKey() {
  const key = el("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    size: 48,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    setKey(key.value.trim());
    show();
  };
  return section(
    "This server needs an API key",
    note(
      sessionStorage.getItem("key")
        ? "That key is not valid."
        : "Ask the server's operator, who can make one with: l3 keys create",
    ),
    el(
      "form",
      { class: "row", onsubmit },
      field("Key", key),
      el("button", { class: "main" }, "Open"),
    ),
  );
}

async function show() {
  const visit = ++visits;
  const [asked, id] = location.hash.slice(1).split("/");
  const name = VIEWS.has(asked) ? asked : "datasets";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  }
  const [all, one] = VIEWS.get(name);
  const content = await (/^\w[\w.-]*$/.test(id ?? "") ? one(id) : all()).catch((error) =>
    error.status === 401
      ? askForKey()
      : el("p", { class: "problem", role: "alert" }, error.message),
  );
  if (visit === visits) fill(document.querySelector("main"), content);
}

addEventListener("hashchange", show);
// A file that misses its drop zone would otherwise replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
show();
