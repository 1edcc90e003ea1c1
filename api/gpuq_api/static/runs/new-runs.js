// The runs that were last staged from this page, which the table marks.

let ids = new Set();

export const isNew = (id) => ids.has(id);

export function markNew(staged) {
  ids = new Set(staged);
}
