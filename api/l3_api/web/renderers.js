// A task's renderer is the module tasks/NAME.js. It may export any of the members of GENERIC, which
// supplies the others. A task with no such module, such as a plug-in's, gets GENERIC itself.
import * as api from "./api.js";
import { el, valueTable } from "./dom.js";

const GENERIC = {
  /** Says whether a dataset's labels suggest this task. */
  suits: (dataset) => false,

  /** Returns the elements that show a prediction. By default that is a table of its fields. */
  answer(prediction, manifest) {
    const { file_name, grad_cam, ...fields } = prediction;
    return valueTable("field", fields);
  },

  /** Returns an SVG or a canvas to lay over the image, if there is one. */
  overlay: (prediction) => null,

  /** The question box shows this hint, if the task has the option `question`. */
  exampleQuestion: null,

  /** Returns the input for a factor's new value, if the task has the option `do`. */
  interventionInput: (levels) =>
    el("input", { required: true, placeholder: levels.slice(0, 3).join(", ") }),
};

/** Returns what `GET /v1/tasks` declares of each task, with the task's `renderer`. */
export async function loadTasks() {
  const [tasks, modules] = await Promise.all([
    api.list("tasks"),
    fetch("web/tasks.json").then((response) => response.json()),
  ]);
  return Promise.all(
    tasks.map(async (task) => {
      const own = modules.includes(task.name) && (await import(`./tasks/${task.name}.js`));
      return { ...task, renderer: { ...GENERIC, ...own } };
    }),
  );
}

/** Returns one task. If its plug-in has been removed, it is a task with no options. */
export async function loadTask(name) {
  const found = (await loadTasks()).find((task) => task.name === name);
  return found ?? { name, options: [], renderer: GENERIC };
}
