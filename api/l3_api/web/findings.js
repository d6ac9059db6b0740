import { el, status } from "./dom.js";

/** Returns a paragraph for each finding of a job or a checkpoint, such as its verdict. */
export const findingsOf = ({ findings }) =>
  findings.map(({ basis, outcome, text }) =>
    el("p", {}, outcome && [`Judged ${basis}: `, status(outcome), ". "], text),
  );
