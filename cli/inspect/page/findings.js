// The list of findings, its filters, and the one finding that is drawn.

const hiddenSeverities = new Set();
const createHeading = ({ severity, rule }) => span("toned", `${severity}[${rule}]`);

function showFinding(finding, entry) {
  byId("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
  entry.setAttribute("aria-current", "true");
  const line = (tone, label, text) =>
    element("p", { class: tone }, span("toned", label), " ", text);
  const which = finding.sites > 1 ? ` · 1 of ${formatNumber(finding.sites)} sites` : "";
  byId("detail").replaceChildren(element("div", { class: finding.severity },
    createHeading(finding),
    element("h3", {}, finding.message),
    finding.location && createRemark(finding.location),
    finding.source && createRemark(`exported from ${finding.source}`),
    ...finding.notes.map((note) => line("info", "note:", note)),
    finding.fix && line("good", "fix:", finding.fix),
    element("div", { class: "drawings" },
      finding.before && drawDiagram(finding.before, (finding.repaired ? "Before" : "Now") + which),
      finding.after && drawDiagram(finding.after, "After all repairs"))));
}

function createEntry(finding) {
  const entry = element("button", { class: `entry ${finding.severity}` },
    createHeading(finding), span("", finding.message), span("muted", finding.location));
  entry.onclick = entry.onfocus = () => showFinding(finding, entry);
  return entry;
}

function filterFindings() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const [first, end] = [mapView.module, model.modules[mapView.module].end];
  const matches = model.findings.filter((finding) =>
    !hiddenSeverities.has(finding.severity) &&
    finding.modules.some((index) => index >= first && index < end) &&
    words.every((word) => finding.text.includes(word)));

  const all = model.findings.length;
  const share = matches.length < all ? `${formatNumber(matches.length)} of ${formatNumber(all)}` : formatNumber(all);
  byId("shown").textContent = all ? share + (first ? ` in ${getModulePath(first)}` : "") : "None.";
  byId("findings").hidden = matches.length === 0;
  showLazily(byId("list"), matches, createEntry);
  byId("list").firstChild?.click();
}

function createSeverityChip(severity) {
  const count = model.findings.filter((finding) => finding.severity === severity).length;
  const chip = element("button", { class: `chip ${severity}`, "aria-pressed": true },
                       formatCount(count, severity));
  chip.onclick = () => {
    if (!hiddenSeverities.delete(severity)) hiddenSeverities.add(severity);
    chip.setAttribute("aria-pressed", !hiddenSeverities.has(severity));
    filterFindings();
  };
  return count ? [chip] : [];
}

function setUpFindings() {
  for (const finding of model.findings) {
    const { rule, message, location, source, fix } = finding;
    finding.text = [rule, message, location, source, fix].join("\n").toLowerCase();
  }
  byId("severities").append(...SEVERITIES.flatMap(createSeverityChip));
  byId("filter").hidden = model.findings.length === 0;
  byId("filter").oninput = filterFindings;
  byId("list").onkeydown = (event) => {
    const { previousSibling, nextSibling } = event.target;
    const next = { ArrowUp: previousSibling, ArrowDown: nextSibling }[event.key];
    if (!next) return;
    event.preventDefault();
    next.focus();
  };
  filterFindings();
}
