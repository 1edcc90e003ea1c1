// From the form's fields to the request that they mean.

/** `kind` is the route: runs or sweeps. */
export function requestOf(form) {
  const filled = [...form.elements].filter((field) => field.name && field.value.trim());
  const { command = "", params, ...options } = Object.fromEntries(
    filled.map((field) => [field.name, field.type === "number" ? field.valueAsNumber : field.value.trim()]),
  );
  if (!params && (options.trials || options.early_stop)) throw new Error("trials and early stopping are for a sweep: add parameters");
  return { kind: params ? "sweeps" : "runs", body: { ...options, command: [command], shell: true, params: params && grid(params) } };
}

function grid(text) {
  const params = new Map();
  for (const line of text.split("\n").filter((each) => each.trim())) {
    const [, name, values] = /^\s*([^=\s]+)\s*=(.*)$/.exec(line) ?? [];
    if (!name) throw new Error(`a parameter is written NAME=VALUES, such as lr=0.1,0.01, and not ${line.trim()}`);
    if (params.has(name)) throw new Error(`the parameter ${name} is given twice`);
    params.set(name, values.trim());
  }
  return Object.fromEntries(params);
}
