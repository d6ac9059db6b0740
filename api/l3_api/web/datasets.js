import * as api from "./api.js";
import { bars } from "./charts.js";
import {
  button,
  chooser,
  count,
  dropZone,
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
import { chosen, dropped, tar } from "./packing.js";

const PATHS_PER_REQUEST = 1000;

/** Asks the service how to send [path, File] pairs. Returns the dataset's name and its blob. */
async function prepare(entries) {
  const plans = [];
  for (let start = 0; start < entries.length; start += PATHS_PER_REQUEST) {
    const paths = entries.slice(start, start + PATHS_PER_REQUEST).map(([path]) => path);
    plans.push(await api.call("POST", "datasets/plan", { paths }));
  }
  const skipped = new Set(plans.flatMap((plan) => plan.skipped));
  const kept = entries.filter(([path]) => !skipped.has(path));
  if (!kept.length) throw new Error("There are no files to upload. Hidden files are left out.");
  const [{ name, pack }] = plans;
  return { name, blob: pack ? tar(kept) : kept[0][1] };
}

export async function datasets() {
  const [problem, guarded] = problems();
  const sending = el("div");
  const add = (found) =>
    guarded(async () => {
      const { name, blob } = await prepare(await found);
      const show = (progress) => fill(sending, progressBar(progress));
      const upload = await api.upload(blob, show).finally(() => fill(sending));
      const { id } = await api.call("POST", `datasets?${new URLSearchParams({ name, upload })}`);
      location.hash = `datasets/${id}`;
    })();
  const rows = (await api.list("datasets"))
    .reverse()
    .map((dataset) => [
      link(`datasets/${dataset.id}`, dataset.name),
      status(dataset.status),
      dataset.samples && count(dataset.samples),
      dataset.columns && (dataset.columns.join(", ") || "none"),
      when(dataset.created_at),
    ]);
  return [
    dropZone(
      (transfer) => add(dropped(transfer)),
      el("h2", {}, "Drop a dataset here"),
      note(
        "It can be a folder of images, a zip or tar, Parquet, or NumPy arrays. ",
        "Label the source with class folders, or with a table that names the images. ",
        "The target needs no labels.",
      ),
      el(
        "div",
        { class: "row" },
        chooser("Choose files", { multiple: true }, (files) => add(chosen(files))),
        chooser("Choose a folder", { webkitdirectory: true }, (files) => add(chosen(files))),
      ),
      sending,
      problem,
    ),
    rows.length > 0 &&
      section("Datasets", table(["name", "status", "images", "labels", "added"], rows)),
  ];
}

export async function dataset(id) {
  const [problem, guarded] = problems();
  const { name } = await api.get(`datasets/${id}`);
  const remove = guarded(async () => {
    if (!confirm(`Delete ${name}, with its masks and features?`)) return;
    await api.call("DELETE", `datasets/${id}`);
    location.hash = "datasets";
  });
  const body = el("section");
  guarded(() =>
    follow(
      body,
      () => api.get(`datasets/${id}`),
      (now) => {
        if (now.status === "importing") fill(body, progressBar(now.progress));
        else fill(body, now.error ? el("p", { class: "problem" }, now.error) : described(now));
        return now.status !== "importing";
      },
    ),
  )();
  return [
    el(
      "div",
      { class: "row" },
      el("h1", {}, name),
      link("experiments", "Start an experiment"),
      button("Delete", remove),
    ),
    problem,
    body,
  ];
}

function described({ id, report, description, warnings, samples }) {
  if (!report) return el("p", {}, `${count(samples)} images.`);
  const [summary, ...details] = description;
  const classes = Object.entries(report.classes);
  const thumbnail = ({ file_name, label }, number) =>
    el(
      "figure",
      { title: file_name },
      api.image(`datasets/${id}/thumbnails/${number}`, file_name),
      el("figcaption", {}, label ?? file_name),
    );
  return [
    el("p", {}, summary),
    warnings.map((warning) => el("p", { class: "problem" }, warning)),
    details.map((line) => note(line)),
    el("div", { class: "tiles" }, report.examples.map(thumbnail)),
    classes.length > 0 && [
      el("h3", {}, "Classes"),
      bars(classes, Math.max(...classes.map(([, images]) => images))),
    ],
    report.examples.length > 0 && [el("h3", {}, "Masks"), masks(id)],
  ];
}

function masks(dataset) {
  const [problem, guarded] = problems();
  const shown = el("div");
  const extract = guarded(async () => {
    const { id } = await api.call("POST", "jobs", { kind: "extract", dataset, sample: 8 });
    await follow(
      shown,
      () => api.get(`jobs/${id}`),
      (job) => {
        if (job.error) throw new Error(job.error);
        const isDone = !api.isUnfinished(job);
        fill(
          shown,
          isDone
            ? job.pictures.map((name) => api.image(`jobs/${id}/files/${name}`, "Mask overlays"))
            : progressBar(job.progress),
        );
        return isDone;
      },
    );
  });
  return [button("Show the masks of 8 images", extract), problem, shown];
}
