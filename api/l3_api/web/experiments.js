import * as api from "./api.js";
import { curve } from "./charts.js";
import {
  button,
  count,
  el,
  fill,
  follow,
  link,
  note,
  problems,
  progressBar,
  section,
  status,
  table,
  when,
} from "./dom.js";
import { findingsOf } from "./findings.js";
import { experimentForm } from "./new-experiment.js";
import { loadTasks } from "./renderers.js";

function titleOf({ spec }, nameOf) {
  const directions = spec.source ? [spec, ...spec.directions] : spec.directions;
  const names = directions.map(({ source, target }) => `${nameOf(source)} → ${nameOf(target)}`);
  return `${spec.task}: ${names.join(", ")}`;
}

export async function experiments() {
  const [jobs, tasks, datasets, nameOf] = await Promise.all([
    api.list("jobs", { kind: "experiment" }),
    loadTasks(),
    api.list("datasets"),
    api.datasetNames(),
  ]);
  const ready = datasets.filter((dataset) => dataset.status === "ready");
  const rows = jobs
    .reverse()
    .map((job) => [
      link(`experiments/${job.id}`, titleOf(job, nameOf)),
      status(job.status),
      when(job.created_at),
    ]);
  return [
    section(
      "A new experiment",
      ready.length
        ? experimentForm(tasks, ready)
        : el("p", {}, link("datasets", "Add a source and a target"), " first."),
    ),
    rows.length > 0 && section("Experiments", table(["experiment", "status", "started"], rows)),
  ];
}

export async function experiment(id) {
  const [problem, guarded] = problems();
  const [first, nameOf] = await Promise.all([api.get(`jobs/${id}`), api.datasetNames()]);
  const [state, curves, scores, results] = [
    el("section"),
    el("section", { hidden: true }),
    el("section", { hidden: true }),
    el("section", { hidden: true }),
  ];
  const act = (text, verb) =>
    button(
      text,
      guarded(async () => {
        await api.call("POST", `jobs/${id}/${verb}`);
        dispatchEvent(new Event("hashchange"));
      }),
    );
  const cancel = act("Cancel", "cancel");
  const show = (element, title, content) => {
    element.hidden = !content;
    fill(element, el("h2", {}, title), content);
  };
  let scored = -1;

  async function draw(job) {
    const [steps, isUnfinished] = [await api.list("jobs", { parent: id }), api.isUnfinished(job)];
    cancel.hidden = !isUnfinished;
    fill(
      state,
      el(
        "div",
        { class: "row" },
        status(job.status),
        !isUnfinished && job.status !== "succeeded" && act("Resume", "retry"),
      ),
      isUnfinished && [
        progressBar(job.progress),
        job.progress?.step && progressBar(job.progress.step),
      ],
      job.error && el("p", { class: "problem" }, job.error),
      job.warnings.map((warning) => note(warning)),
    );
    const drawn = steps.flatMap((step) =>
      Object.entries(step.progress?.losses ?? {}).map(([stage, points]) =>
        curve(`${step.title}: ${stage.toLowerCase()}`, points),
      ),
    );
    show(curves, "Loss", drawn.length > 0 && el("div", { class: "charts" }, drawn.slice(-12)));
    if (scored !== job.metrics.length + job.checkpoints.length || !isUnfinished) {
      scored = job.metrics.length + job.checkpoints.length;
      const files = job.files.filter((name) => !job.pictures.includes(name));
      const saving = files.map((name) =>
        button(
          name,
          guarded(() => api.download(`jobs/${id}/files/${name}`, name)),
        ),
      );
      show(
        scores,
        "Scores",
        scored > 0 && [
          comparison(await api.get(`jobs/${id}/scores`), nameOf),
          el("div", { class: "row" }, saving),
          models(steps),
        ],
      );
    }
    const figures = job.pictures.toReversed().map((name) =>
      el("figure", {}, api.image(`jobs/${id}/files/${name}`, name)),
    );
    show(results, "Pictures", figures.length > 0 && el("div", { class: "pictures" }, figures));
    return !isUnfinished;
  }

  guarded(() => follow(state, () => api.get(`jobs/${id}`), draw))();
  return [
    el("div", { class: "row" }, el("h1", {}, titleOf(first, nameOf)), cancel),
    problem,
    state,
    scores,
    curves,
    results,
  ];
}

const ARROWS = { higher: " ↑", lower: " ↓" };

function comparison({ columns, rows }, nameOf) {
  const heading = ({ name, better, description }) =>
    el("span", { title: description }, name, ARROWS[better]);
  const line = (row) => [
    row.method,
    `${row.scored_on} (${nameOf(row[row.domain])})`,
    ...row.cells.map(({ text, is_best }) => el(is_best ? "strong" : "span", {}, text)),
    count(row.samples),
  ];
  return (
    rows.length > 0 && [
      table(["method", "scored on", ...columns.map(heading), "samples"], rows.map(line)),
      note(
        "Each score is the mean over seeds, with any standard deviation (±) and 95% interval. ",
        "An arrow shows which way is better. ",
        "Bold marks the best mean among the rows that have the same “scored on”.",
      ),
    ]
  );
}

function models(steps) {
  const rows = steps
    .filter((step) => step.checkpoint)
    .map((step) => [link(`models/${step.checkpoint}`, step.title), findingsOf(step)]);
  const judged = steps.some((step) => step.findings.length) ? "whether adapting helped" : "";
  return [el("h3", {}, "Models"), table(["try or download", judged], rows)];
}
