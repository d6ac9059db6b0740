// These functions call the REST API. The API key is kept only for this tab, and is sent only in a
// header.
import { el } from "./dom.js";

const PART_BYTES = 32 * 2 ** 20;
const TRIES = 6;

export const setKey = (key) => sessionStorage.setItem("key", key);
export const isUnfinished = (job) => !job.finished_at;

async function request(method, path, body) {
  const key = sessionStorage.getItem("key");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  if (body instanceof Blob) headers["Content-Type"] = "application/octet-stream";
  else if (body) [headers["Content-Type"], body] = ["application/json", JSON.stringify(body)];
  const response = await fetch(`v1/${path}`, { method, headers, body }).catch(() => null);
  if (response?.ok) return response;
  const problem = await response?.json().catch(() => null);
  const error = new Error(problem?.detail ?? "The service cannot be reached.");
  const status = response?.status;
  const isTemporary = !status || status === 429 || status >= 502;
  throw Object.assign(error, { status, isTemporary });
}

export async function call(method, path, body) {
  const response = await request(method, path, body);
  return response.status === 204 ? null : response.json();
}

export const get = (path) => call("GET", path);

export async function list(path, filters = {}) {
  const items = [];
  for (let after = ""; after !== null;) {
    const page = await get(`${path}?${new URLSearchParams({ ...filters, after, limit: 1000 })}`);
    items.push(...page.items);
    after = page.next;
  }
  return items;
}

export function imageOf(blob, alt) {
  const image = el("img", { alt });
  Promise.resolve(blob).then(
    (found) => {
      image.onload = () => URL.revokeObjectURL(image.src);
      image.src = URL.createObjectURL(found);
    },
    () => image.remove(),
  );
  return image;
}

const blobAt = async (path) => (await request("GET", path)).blob();
export const image = (path, alt) => imageOf(blobAt(path), alt);

export async function download(path, name) {
  const href = URL.createObjectURL(await blobAt(path));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Uploads a blob in parts and returns the upload's id. It resumes after a broken connection. */
export async function upload(blob, progress) {
  let { id, received } = await call("POST", "uploads", { size: blob.size });
  for (let failures = 0; received < blob.size;) {
    progress({
      stage: "Uploading, in MB",
      done: Math.floor(received / 1e6),
      total: Math.ceil(blob.size / 1e6),
    });
    try {
      if (failures) ({ received } = await get(`uploads/${id}`));
      const part = blob.slice(received, received + PART_BYTES);
      ({ received } = await call("PATCH", `uploads/${id}?offset=${received}`, part));
      failures = 0;
    } catch (error) {
      if (!(error.isTemporary || error.status === 409) || ++failures > TRIES) throw error;
      await new Promise((resolve) => setTimeout(resolve, 500 * 2 ** failures));
    }
  }
  return id;
}

/** Returns a function that gives a dataset's name for its id. */
export async function datasetNames() {
  const names = new Map((await list("datasets")).map(({ id, name }) => [id, name]));
  return (id) => (id ? (names.get(id) ?? "(deleted)") : "");
}
