import * as api from "./api.js";
import { bars, boxes, graph, heat } from "./charts.js";
import {
  button,
  chooser,
  dropZone,
  el,
  field,
  fill,
  link,
  note,
  number,
  options,
  problems,
  section,
  status,
  table,
  when,
} from "./dom.js";
import { datasetNames } from "./experiments.js";

const NO_DECODER =
  "This checkpoint keeps no decoder, because a decoder can draw the source's images. " +
  "For sliders that move its latents, train with the setting keep_decoder=true.";
const REACH = 2.5;

const titleOf = ({ method, parent, manifest }) =>
  `${method}, seed ${manifest.seed}, ${parent || manifest.parent ? "adapted" : "not adapted"}`;

export async function models() {
  const [checkpoints, nameOf] = await Promise.all([api.list("checkpoints"), datasetNames()]);
  const rows = checkpoints
    .reverse()
    .map((found) => [
      link(`models/${found.id}`, titleOf(found)),
      found.manifest.task,
      nameOf(found.source),
      nameOf(found.target),
      found.aliases.join(", "),
      when(found.created_at),
    ]);
  const header = ["model", "task", "source", "target", "aliases", "made"];
  return section(
    "Models",
    rows.length
      ? table(header, rows)
      : el("p", {}, link("experiments", "An experiment"), " makes them."),
  );
}

export async function model(id) {
  const [problem, guarded] = problems();
  const [checkpoint, nameOf] = await Promise.all([api.get(`checkpoints/${id}`), datasetNames()]);
  const { manifest, explains } = checkpoint;
  const shown = el("section", { hidden: true });
  const question = el("input", {
    size: 40,
    required: true,
    placeholder: "How many red things are there?",
  });
  let file;

  const ask = async (query) => {
    const { predictions } = await api.call(
      "POST",
      `checkpoints/${id}/predict?${new URLSearchParams([["file_name", file.name], ...query])}`,
      file,
    );
    return predictions[0];
  };
  const predict = guarded(async () => {
    if (!file) throw new Error("Choose an image first.");
    if (manifest.task === "vqa" && !question.value)
      throw new Error("Now type a question, and ask it.");
    shown.hidden = true;
    const row = await ask(
      manifest.task === "vqa"
        ? [["question", question.value]]
        : explains
          ? [["explain", true]]
          : [],
    );
    const stage = el(
      "div",
      { class: "stage" },
      api.imageOf(file, file.name),
      row.grad_cam && heat(row.grad_cam),
      row.regions && boxes(row.regions),
    );
    const decoded =
      row.latents &&
      (manifest.settings.keep_decoder === false
        ? el("p", {}, NO_DECODER)
        : await sliders(id, row.latents, guarded));
    fill(
      shown,
      el(
        "div",
        { class: "halves" },
        el("figure", {}, stage, el("figcaption", {}, file.name, row.grad_cam && ", with Grad-CAM")),
        el("div", {}, answer(row, manifest, question.value, ask, guarded)),
      ),
      decoded,
    );
    shown.hidden = false;
  });
  const take = ([first]) => {
    file = first;
    predict();
  };
  const save = guarded(() =>
    api.download(`checkpoints/${id}/download`, `${checkpoint.method}-${id}.safetensors`),
  );
  const way = [nameOf(checkpoint.source), nameOf(checkpoint.target)].filter(Boolean).join(" → ");
  return [
    el(
      "div",
      { class: "row" },
      el("h1", {}, titleOf(checkpoint)),
      button(`Download, ${Math.ceil(checkpoint.size / 1e6)} MB`, save),
    ),
    el(
      "div",
      {},
      note(manifest.task, way && `: ${way}`),
      manifest.verdict &&
        el("p", {}, status(manifest.verdict.outcome), `. ${manifest.verdict.reason}`),
    ),
    dropZone(
      (transfer) => take(transfer.files),
      el("h2", {}, "Drop an image to try it"),
      el(
        "form",
        { class: "row", onsubmit: predict },
        chooser("Choose an image", {}, take),
        manifest.task === "vqa" && [
          field("Question", question),
          el("button", { class: "main" }, "Ask"),
        ],
      ),
      problem,
    ),
    shown,
  ];
}

function answer(row, manifest, question, ask, guarded) {
  const named = (title, values) =>
    table(
      [title, "value"],
      Object.entries(values).map(([name, value]) => [name, number(value)]),
    );
  if (row.probabilities) {
    const likeliest = Object.entries(row.probabilities)
      .sort((a, b) => b[1] - a[1])
      .slice(0, 8);
    return [el("h2", {}, row.label), bars(likeliest, 1)];
  }
  if (row.answers) {
    const unknown =
      row.unknown_words.length > 0 && note(`It has never seen: ${row.unknown_words.join(", ")}`);
    return [
      note(question),
      el("h2", {}, row.answer),
      bars(
        row.answers.map((one) => [one.answer, one.confidence]),
        1,
      ),
      unknown,
    ];
  }
  if (manifest.graph) return causes(row.factors, manifest, ask, guarded);
  return row.values ? named("column", row.values) : named("factor", row.factors ?? row);
}

function causes(factors, manifest, ask, guarded) {
  const names = Object.keys(manifest.labels);
  const [drawing, factor, value] = [
    el("div"),
    el("select", {}, options(names.map((name) => [name, name]))),
    el("select"),
  ];
  const draw = (after) => {
    const text = (name) =>
      after[name] === factors[name]
        ? number(after[name])
        : `${number(factors[name])} → ${number(after[name])}`;
    fill(drawing, graph(names, manifest.graph, new Map(names.map((name) => [name, text(name)]))));
  };
  const offer = () => {
    const levels = manifest.labels[factor.value];
    const some = levels.filter((_, at) => at % Math.ceil(levels.length / 200) === 0);
    fill(value, options(some.map((level) => [level, level])));
  };
  factor.addEventListener("change", offer);
  offer();
  draw(factors);
  const onsubmit = guarded(async () =>
    draw((await ask([["do", `${factor.value}=${value.value}`]])).intervened),
  );
  return [
    drawing,
    el(
      "form",
      { class: "row", onsubmit },
      field("What if", factor),
      field("were", value),
      el("button", {}, "Intervene"),
    ),
  ];
}

async function sliders(id, start, guarded) {
  const [latents, picture] = [[...start], el("img", { alt: "Decoded from the latents" })];
  const decode = async () => {
    const decoded = await api.call("POST", `checkpoints/${id}/decode`, { latents });
    picture.src = `data:image/png;base64,${decoded.image}`;
    return decoded;
  };
  const { means, deviations } = await decode();
  // One request at a time, and always one more after the last move.
  let [isBusy, isStale] = [false, false];
  const redraw = guarded(async () => {
    isStale = true;
    if (isBusy) return;
    isBusy = true;
    try {
      while (isStale) {
        isStale = false;
        await decode();
      }
    } finally {
      isBusy = false;
    }
  });
  const slider = (at) => {
    const reading = el("span", {}, number(latents[at]));
    const ends = [-REACH, REACH]
      .map((reach) => means[at] + reach * deviations[at])
      .concat(latents[at]);
    const oninput = ({ target }) => {
      fill(reading, number((latents[at] = target.valueAsNumber)));
      redraw();
    };
    const range = {
      type: "range",
      min: Math.min(...ends),
      max: Math.max(...ends),
      step: "any",
      value: latents[at],
    };
    return [
      el("span", {}, `latent ${at}`),
      el("input", { ...range, oninput, "aria-label": `latent ${at}` }),
      reading,
    ];
  };
  const liveliest = [...latents.keys()].sort((a, b) => deviations[b] - deviations[a]).slice(0, 16);
  return [
    el("h3", {}, "Latents, and the picture that they decode to"),
    el(
      "div",
      { class: "halves" },
      el("div", { class: "stage" }, picture),
      el("div", { class: "bars" }, liveliest.map(slider)),
    ),
  ];
}
