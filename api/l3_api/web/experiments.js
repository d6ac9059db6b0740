import * as api from "./api.js";
import { curve } from "./charts.js";
import {
  button,
  count,
  el,
  field,
  fill,
  follow,
  link,
  note,
  number,
  options,
  problems,
  progressBar,
  section,
  status,
  table,
  when,
} from "./dom.js";

const BASELINE = "source-only";

export async function datasetNames() {
  const names = new Map((await api.list("datasets")).map(({ id, name }) => [id, name]));
  return (id) => (id ? (names.get(id) ?? "(deleted)") : "");
}

function titleOf({ spec }, nameOf) {
  const ways = spec.source ? [spec, ...spec.directions] : spec.directions;
  return `${spec.task}: ${ways.map(({ source, target }) => `${nameOf(source)} → ${nameOf(target)}`).join(", ")}`;
}

export async function experiments() {
  const [jobs, tasks, datasets, nameOf] = await Promise.all([
    api.list("jobs", { kind: "experiment" }),
    api.list("tasks"),
    api.list("datasets"),
    datasetNames(),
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
        ? form(tasks, ready)
        : el("p", {}, link("datasets", "Add a source and a target"), " first."),
    ),
    rows.length > 0 && section("Experiments", table(["experiment", "status", "started"], rows)),
  ];
}

/** `steps=500 angles=yaw,pitch`, as `--set` takes them. */
function settingsIn(text) {
  const pairs = text.split(/\s+(?=[\w.-]+=)/).filter((pair) => pair.trim());
  return Object.fromEntries(
    pairs.map((pair) => {
      const [, name, value] = pair.trim().match(/^([\w.-]+)\s*=\s*(.*)$/) ?? [];
      if (!name) throw new Error(`Settings are written as steps=500, and not as ${pair}.`);
      try {
        return [name, JSON.parse(value)];
      } catch {
        return [name, value];
      }
    }),
  );
}

function form(tasks, datasets) {
  const [problem, guarded] = problems();
  const choices = datasets.map(({ id, name }) => [id, name]);
  const [source, target] = [0, 1].map(() => el("select", {}, options(choices)));
  const check = el("select", {}, options([["", "none"], ...choices]));
  const task = el("select", {}, options(tasks.map(({ name }) => [name, name])));
  const seeds = el("input", { type: "number", min: 1, max: 100, value: 1, required: true });
  const settings = el("input", { placeholder: "steps=500 angles=yaw" });
  const [methods, forecast] = [el("fieldset", { class: "row" }), el("div")];

  const guessTask = () => {
    const { columns } = datasets.find(({ id }) => id === source.value);
    task.value = columns.includes("question")
      ? "vqa"
      : columns.includes("label") || !columns.length
        ? "classify"
        : "regress";
  };
  const offerMethods = () => {
    const { methods: names, default_method } = tasks.find(({ name }) => name === task.value);
    const box = (value) =>
      el("input", {
        type: "checkbox",
        value,
        checked: [BASELINE, default_method].includes(value),
        disabled: value === BASELINE,
      });
    fill(
      methods,
      el("legend", { class: "faint" }, "Methods"),
      names.map((name) => el("label", {}, box(name), name)),
    );
  };
  const spec = () => ({
    kind: "experiment",
    task: task.value,
    source: source.value,
    target: target.value,
    check: check.value || null,
    methods: [...methods.querySelectorAll(":checked")].map(({ value }) => value),
    seeds: [...Array(seeds.valueAsNumber || 1).keys()],
    settings: settingsIn(settings.value),
  });
  let asked = 0;
  const validate = guarded(async () => {
    const turn = ++asked;
    fill(forecast);
    const answers = [
      api.call("POST", "jobs/validate", spec()),
      api.get(`datasets/${source.value}/overlap/${target.value}`),
    ];
    const [estimate, overlap] = await Promise.all(answers).catch((error) => {
      if (turn === asked) throw error;
      return [];
    });
    if (turn !== asked) return;
    fill(
      forecast,
      note(
        `${estimate.steps} steps, about ${count(Math.ceil(estimate.seconds / 60))} min`,
        estimate.measured ? "." : " on one CPU core.",
      ),
      overlap.images > 0 &&
        note(`${count(overlap.images)} of the target's images are in the source too.`),
      overlap.only_in_target.length > 0 &&
        note(`Only the target has: ${overlap.only_in_target.join(", ")}`),
    );
  });
  const onchange = ({ target: changed }) => {
    if (changed === source) guessTask();
    if (changed === source || changed === task) offerMethods();
    validate();
  };
  const onsubmit = guarded(async () => {
    location.hash = `experiments/${(await api.call("POST", "jobs", spec())).id}`;
  });

  source.value = (datasets.find(({ labelled }) => labelled) ?? datasets[0]).id;
  target.value = (datasets.findLast(({ id }) => id !== source.value) ?? datasets[0]).id;
  guessTask();
  offerMethods();
  validate();
  return el(
    "form",
    { onchange, onsubmit },
    el(
      "div",
      { class: "row" },
      field("Source", source),
      field("Target", target),
      field("Task", task),
      field("Check set", check),
      field("Seeds", seeds),
      field("Settings", settings),
    ),
    methods,
    el("div", { class: "row" }, el("button", { class: "main" }, "Start"), forecast),
    problem,
  );
}

export async function experiment(id) {
  const [problem, guarded] = problems();
  const [first, nameOf] = await Promise.all([api.get(`jobs/${id}`), datasetNames()]);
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
        ["failed", "cancelled"].includes(job.status) && act("Go on", "retry"),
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
      const files = job.files.filter((name) => name.endsWith(".csv"));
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
          comparison(job.metrics, nameOf),
          el("div", { class: "row" }, saving),
          models(steps),
        ],
      );
    }
    const pictures = job.files.filter((name) => name.endsWith(".png")).reverse();
    const figures = pictures.map((name) =>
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

const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

function comparison(metrics, nameOf) {
  const shown = metrics.filter(
    ({ name, value }) => value !== null && (!name.includes("/") || name.startsWith("mae/")),
  );
  const names = [...new Set(shown.map(({ name }) => name))];
  const place = ({ domain, source, target, condition }) =>
    [
      `${domain} (${nameOf(domain === "source" ? source : target)})`,
      ...Object.entries(condition ?? {}).map(([key, value]) =>
        key === "noise" ? `noise ${value}` : value,
      ),
    ].join(", ");
  const lines = Map.groupBy(shown, (row) =>
    JSON.stringify([row.method, place(row), row.source, row.target]),
  );
  const cell = (rows) =>
    rows.length > 0 && [
      number(mean(rows.map(({ value }) => value))),
      rows[0].interval &&
        el(
          "span",
          { class: "faint" },
          ` [${[0, 1].map((end) => number(mean(rows.map(({ interval }) => interval[end])))).join(", ")}]`,
        ),
    ];
  const rows = [...lines.values()].map((own) => [
    own[0].method,
    place(own[0]),
    ...names.map((name) => cell(own.filter((row) => row.name === name))),
    count(own[0].samples),
  ]);
  return (
    rows.length > 0 && [
      table(["method", "scored on", ...names, "samples"], rows),
      note("Means over seeds, with 95% intervals."),
    ]
  );
}

function models(steps) {
  const said = ({ verdict, check }) => [
    verdict && el("p", {}, status(verdict.outcome), `. ${verdict.reason}`),
    check &&
      el(
        "p",
        {},
        "On the check set: ",
        status(check.outcome),
        `, ${check.name} from ${number(check.before)} to ${number(check.after)}.`,
      ),
  ];
  const rows = steps
    .filter((step) => step.checkpoint)
    .map((step) => [link(`models/${step.checkpoint}`, step.title), said(step)]);
  const judged = steps.some((step) => step.verdict) ? "verdict, from no target label" : "";
  return [el("h3", {}, "Models"), table(["try or download", judged], rows)];
}
