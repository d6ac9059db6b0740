// The factors that were read out from the latents are shown in a table.
import { note, valueTable } from "../dom.js";

export const answer = ({ factors }) =>
  Object.keys(factors).length
    ? valueTable("factor", factors)
    : note("The source had no labelled factors, so this model gives only latents.");
