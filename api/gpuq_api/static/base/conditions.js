// Which running runs are frozen, quiet or backed off, as of the last pulse. It is for where a run is known only by its id.

import { h } from "./dom.js";

let conditions = new Map();

export function noteConditions(pulse) {
  conditions = new Map(pulse.conditions.map((each) => [each.run, each]));
}

export const conditionOf = (id) => conditions.get(id)?.condition;

export const countFrozenIn = (sweep) => [...conditions.values()].filter((each) => each.sweep === sweep && each.condition === "frozen").length;

export const conditionBadge = (condition) => condition && h(`span.state.is-${condition}`, condition.replace("_", " "));
