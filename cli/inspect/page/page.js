// What the page's parts share, and its summary. Names reach the document only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const model = JSON.parse(byId("data").textContent);
const SEVERITIES = ["error", "warning", "info"];
// Positions in a module's figures for one type.
const [PARAMETERS, BYTES, NODES] = [0, 1, 2];

function populateElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

const element = (tag, attributes, ...children) =>
  populateElement(document.createElement(tag), attributes, children);
const span = (className, ...children) => element("span", { class: className }, ...children);
const createRemark = (text) => element("p", { class: "muted" }, text);
const createTypeLabel = (type) => element("span", { class: "type", "data-type": type }, type);

const formatNumber = (count) => count.toLocaleString("en");
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
const sumMeasure = (types, measure) =>
  Object.values(types).reduce((sum, figures) => sum + figures[measure], 0);

function formatWithSiPrefix(amount, unit = "") {
  const step = Math.max(0, Math.min(4, Math.floor(Math.log10(amount / 0.99995) / 3)));
  const prefix = ["", "k", "M", "G", "T"][step];
  return `${(amount / 1000 ** step).toFixed(step ? 1 : 0)} ${prefix}${unit}`.trim();
}

// Shows a page of items, and the next one as the end scrolls into view.
function showLazily(container, items, render) {
  const PAGE = 50;
  let shown = 0;
  const more = element("button", { class: "chip more", onclick: showPage });
  function showPage() {
    more.before(...items.slice(shown, (shown += PAGE)).map(render));
    more.textContent = `${formatNumber(items.length - shown)} more`;
    if (shown >= items.length) more.remove();
  }
  container.replaceChildren(more);
  container.scrollTop = 0;
  container.onscroll = () => {
    const left = container.scrollHeight - container.scrollTop - container.clientHeight;
    if (shown < items.length && left < 200) showPage();
  };
  showPage();
}

function createVerdictCard({ target, loads, state, reason, remedy }) {
  return element("div", { class: `card ${loads ? "good" : "error"}` },
    element("h3", {}, target, span("toned", state)),
    reason && createRemark(reason),
    remedy && element("p", {}, "use ", element("code", {}, remedy)));
}

function showTable(id, rows, getCells, emptyText) {
  if (rows.length === 0) byId(id).append(createRemark(emptyText));
  else showLazily(byId(id), rows, (row) => element("div", { class: "row" }, ...getCells(row)));
}

function showSummary() {
  const theme = document.documentElement.classList;
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.onchange = () => theme.toggle("dark", system.matches);
  system.onchange();
  byId("theme").onclick = () => theme.toggle("dark");

  const { total } = model.modules[0];
  document.title = byId("title").textContent = model.path;
  byId("facts").textContent = [
    model.type && `${model.type} model`,
    model.opset && `opset ${model.opset}`,
    formatCount(sumMeasure(total, NODES), "node"),
    `${formatWithSiPrefix(sumMeasure(total, PARAMETERS))} parameters in ${formatWithSiPrefix(sumMeasure(total, BYTES), "B")}`,
    model.unsized && `${formatCount(model.unsized, "weight")} of unknown size`,
    ...model.notes,
  ].filter(Boolean).join(" · ");
  byId("verdicts").append(...model.verdicts.map(createVerdictCard));

  showTable("islands", model.islands, ([location, operators, count, nodes]) => [
    element("code", {}, location), span("muted", operators),
    span("", `${formatNumber(count)} × ${formatCount(nodes, "node")}`),
  ], model.type?.endsWith("float16") ? "None." : "Only a half-precision model has islands.");
  showTable("casts", model.casts, ([from, to, count]) => [
    span("", createTypeLabel(from), span("muted", "→\u2002"), createTypeLabel(to)), span("", formatNumber(count)),
  ], "None.");
}
