// An answer is shown with its alternatives, and the regions that it rests on are outlined.
import { bars, boxes } from "../charts.js";
import { el, note } from "../dom.js";

export const suits = ({ questions }) => questions > 0;

export const exampleQuestion = "How many red things are there?";

export const overlay = ({ regions }) => boxes(regions.map(({ box }) => box).filter(Boolean));

export function answer(prediction) {
  const unknown = prediction.unknown_words;
  return [
    el("h2", {}, prediction.answer),
    bars(
      prediction.answers.map((one) => [one.answer, one.confidence]),
      1,
    ),
    unknown.length > 0 && note(`The model has never seen these words: ${unknown.join(", ")}`),
  ];
}
