// This form tries a checkpoint on one file. The task's declared options decide which inputs it
// has, and the task's renderer shows the prediction.
import * as api from "./api.js";
import { heat } from "./charts.js";
import { chooser, dropZone, el, field, fill, note, options, problems } from "./dom.js";
import { sliders } from "./latents.js";

export function predictionForm({ id, manifest, explains }, task) {
  const [problem, guarded] = problems();
  const { renderer } = task;
  const takes = (option) => task.options.includes(option);
  const readsFeatures = takes("features") && manifest.feature_width > 0;
  const wanted = readsFeatures ? "a file of features" : "an image";
  const shown = el("section", { hidden: true });
  const question = el("input", { size: 40, required: true, placeholder: renderer.exampleQuestion });
  let chosen;

  const predict = guarded(async () => {
    if (!chosen) throw new Error(`Choose ${wanted} first.`);
    if (takes("question") && !question.value) throw new Error("Now type a question, and ask it.");
    shown.hidden = true;
    const [file, asked] = [chosen, takes("question") && { question: question.value }];
    const request = async (extra) => {
      const query = new URLSearchParams({ file_name: file.name, ...asked, ...extra });
      return (await api.call("POST", `checkpoints/${id}/predict?${query}`, file)).predictions[0];
    };
    // The API cannot explain a prediction and answer a question in one request.
    const prediction = await request(explains && !asked && { explain: true });
    const answer = el("div", {}, renderer.answer(prediction, manifest));
    const intervene = async (pair) =>
      fill(answer, renderer.answer(await request({ do: pair }), manifest));
    fill(
      shown,
      el(
        "div",
        { class: "halves" },
        !readsFeatures && picture(file, prediction, renderer),
        el(
          "div",
          {},
          asked && note(asked.question),
          answer,
          takes("do") && interventionForm(manifest.labels, renderer, intervene),
        ),
      ),
      takes("decode") && prediction.latents && (await sliders(id, prediction.latents, guarded)),
    );
    shown.hidden = false;
  });
  const take = ([first]) => {
    chosen = first;
    predict();
  };
  return [
    dropZone(
      (transfer) => take(transfer.files),
      el("h2", {}, `Drop ${wanted} to try the model`),
      el(
        "form",
        { class: "row", onsubmit: predict },
        chooser(`Choose ${wanted}`, {}, take),
        takes("question") && [field("Question", question), el("button", { class: "main" }, "Ask")],
      ),
      problem,
    ),
    shown,
  ];
}

const picture = (file, prediction, renderer) =>
  el(
    "figure",
    {},
    el(
      "div",
      { class: "stage" },
      api.imageOf(file, file.name),
      prediction.grad_cam && heat(prediction.grad_cam),
      renderer.overlay(prediction),
    ),
    el("figcaption", {}, file.name, prediction.grad_cam && ", with Grad-CAM"),
  );

/** Returns a form that sets one factor, and passes `FACTOR=VALUE` to `intervene`. */
function interventionForm(levels, renderer, intervene) {
  const [problem, guarded] = problems();
  const factor = el("select", {}, options(Object.keys(levels).map((name) => [name, name])));
  const valueField = el("label");
  let value;
  const offerValues = () => {
    value = renderer.interventionInput(levels[factor.value] ?? []);
    fill(valueField, "were", value);
  };
  factor.addEventListener("change", offerValues);
  offerValues();
  const onsubmit = guarded(() => intervene(`${factor.value}=${value.value}`));
  return [
    el(
      "form",
      { class: "row", onsubmit },
      field("What if", factor),
      valueField,
      el("button", {}, "Intervene"),
    ),
    problem,
  ];
}
