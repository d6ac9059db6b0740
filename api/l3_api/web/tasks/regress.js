// The predicted numbers are shown in a table, with a row for each column of the labels.
import { valueTable } from "../dom.js";

export const suits = ({ questions, columns, report }) =>
  !questions &&
  columns.length > 0 &&
  !(report ? report.reading.classes_from : columns.includes("label"));

export const answer = ({ values }) => valueTable("column", values);
