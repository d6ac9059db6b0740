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

const PACKED = /\.(zip|tar|tar\.gz|tgz|parquet|npy|npz)$/i;

export async function datasets() {
  const [problem, guarded] = problems();
  const sending = el("div");
  const add = (found) =>
    guarded(async () => {
      const entries = await found;
      if (!entries.length) throw new Error("That holds no files.");
      const [[path, file]] = entries;
      const isWhole = entries.length === 1 && PACKED.test(path) && !path.includes("/");
      const name =
        isWhole || path.includes("/") ? path.split("/")[0].replace(PACKED, "") : "dataset";
      const show = (progress) => fill(sending, progressBar(progress));
      const upload = await api
        .upload(isWhole ? file : tar(entries), show)
        .finally(() => fill(sending));
      const { id } = await api.call(
        "POST",
        `datasets?${new URLSearchParams({ name: name.slice(0, 200), upload })}`,
      );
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
        "A folder of images, a zip or tar, Parquet, or NumPy arrays. Label the source with class folders or a table that names the images. The target needs no labels.",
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

function described({ id, report, columns, samples }) {
  if (!report) return el("p", {}, `${count(samples)} images.`);
  const sizes = report.sizes.map(
    ({ width, height, images }) => `${width}×${height} (${count(images)})`,
  );
  const classes = Object.entries(report.classes);
  const thumbnail = ({ file_name, label }, number) =>
    el(
      "figure",
      { title: file_name },
      api.image(`datasets/${id}/thumbnails/${number}`, file_name),
      el("figcaption", {}, label ?? file_name),
    );
  return [
    el(
      "p",
      {},
      `${count(report.images)} images: ${count(report.labelled)} labelled, ${count(report.held_out)} held out for scoring, ${count(report.duplicates)} duplicates.`,
    ),
    note(
      `Sizes: ${sizes.join(", ")}`,
      report.other_sizes > 0 && `, and ${count(report.other_sizes)} more`,
      `. Labels: ${columns.join(", ") || "none"}.`,
    ),
    understood(report.reading),
    report.copies.map((names) => note(`The same file: ${names.join(", ")}`)),
    el("div", { class: "tiles" }, report.examples.map(thumbnail)),
    classes.length > 0 && [
      el("h3", {}, "Classes"),
      bars(classes, Math.max(...classes.map(([, images]) => images))),
    ],
    report.examples.length > 0 && [el("h3", {}, "Masks"), masks(id)],
  ];
}

function understood({ classes_from, split, notes, passed_over, skipped, fault }) {
  return [
    fault && el("p", { class: "problem" }, `Its labels need settling. ${fault}`),
    classes_from && note(`The classes are from ${classes_from}.`),
    [...split, ...notes].map((line) => note(line)),
    passed_over.map(({ what, why }) => note(`Passed over ${what}: ${why}.`)),
    skipped.map((line) => note(`Skipped: ${line}`)),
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
            ? api.image(`jobs/${id}/files/preview.png`, "Mask overlays")
            : progressBar(job.progress),
        );
        return isDone;
      },
    );
  });
  return [button("Show the masks of 8 images", extract), problem, shown];
}
