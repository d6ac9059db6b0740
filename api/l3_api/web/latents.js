// These sliders move a prediction's latents, for a task that has the option `decode`.
import * as api from "./api.js";
import { el, fill, note, number } from "./dom.js";

// A slider reaches this many standard deviations to each side of its latent's mean.
const DEVIATIONS = 2.5;
const MOST_SLIDERS = 16;

export async function sliders(id, start, guarded) {
  const [latents, picture] = [[...start], el("img", { alt: "Decoded from the latents" })];
  const decode = async () => {
    const decoded = await api.call("POST", `checkpoints/${id}/decode`, { latents });
    picture.src = `data:image/png;base64,${decoded.image}`;
    return decoded;
  };
  const { means, deviations, refusal } = await decode().catch((error) => {
    // The service says why this checkpoint cannot decode, and how to train one that can.
    if (error.status === 422) return { refusal: error.message };
    throw error;
  });
  if (refusal) return note(refusal);
  // Only one request runs at a time. A move during that request causes one more.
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
    const ends = [-DEVIATIONS, DEVIATIONS]
      .map((steps) => means[at] + steps * deviations[at])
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
  const byVariance = [...latents.keys()].sort((a, b) => deviations[b] - deviations[a]);
  return [
    el("h3", {}, "Latents, and the picture that they decode to"),
    el(
      "div",
      { class: "halves" },
      el("div", { class: "stage" }, picture),
      el("div", { class: "bars" }, byVariance.slice(0, MOST_SLIDERS).map(slider)),
    ),
  ];
}
