// The parts of the list of sweeps and of a sweep's page, which the other files fill.

import { $, h } from "../base/dom.js";

const heading = (id, title, ...controls) => h("div.heading", h("h2", { id }, title), controls);
const section = (id, ...content) => h("section", { id, "aria-labelledby": `${id}-title` }, content);
const field = (text, control) => h("label.inline", text, control);

const narrowing = h(
  "section",
  { id: "sweep-narrowing", "aria-label": "Which runs" },
  h(
    "div.heading",
    h(
      "form",
      { role: "search" },
      h("input", {
        name: "where",
        list: "sweep-conditions",
        placeholder: "Filter: lr<0.01 objective<0.5",
        "aria-label": "Filter by parameters and metrics",
        "aria-keyshortcuts": "/",
        maxlength: 200,
        autocomplete: "off",
        autocapitalize: "off",
        spellcheck: "false",
      }),
      h("datalist", { id: "sweep-conditions" }),
      h("button", "Filter"),
    ),
    field("Mean over", h("select", { name: "over" })),
    field("Beside", h("select", { name: "beside" })),
  ),
  h("div.conditions"),
  h("div.notes", { role: "status" }),
);

const curves = section(
  "sweep-curves",
  heading(
    "sweep-curves-title",
    "Curves",
    h("select", { "data-field": "metric", "aria-label": "Metric" }),
    h("div.choices", { role: "group", "aria-label": "Scale" }),
    h("span.about.muted"),
    h("ul.inks"),
  ),
  h("div.panel", h("div.chart", { role: "img" })),
  h("div.notes"),
);

const table = section(
  "sweep-table",
  heading("sweep-table-title", "Parameters and metrics", h("div.copies", { role: "group", "aria-label": "Copy the table" })),
  h("textarea", { readonly: "readonly", hidden: "hidden", rows: 6, "aria-label": "The table, to copy" }),
  h("div.panel", { id: "sweep-runs" }),
);

$("#sweep-page").replaceChildren(
  h(
    "section",
    { "aria-labelledby": "sweep-title" },
    heading("sweep-title", "", h("nav", { id: "sweep-links" })),
    h("div.panel", { id: "sweep-list" }),
    h("div", { id: "sweep-facts" }),
    h("div", { id: "sweep-ranking" }),
  ),
  narrowing,
  h("div.sections", { id: "sweep-body" }, curves, section("sweep-plots", heading("sweep-plots-title", ""), h("div.plots")), table),
);
