// The module map: a nested treemap. What is too small to see is not drawn, so the number of
// elements depends on the map's area and not on the model's size.

const MEASURES = { Nodes: NODES, Bytes: BYTES };
const SMALLEST_TILE = 500;  // In square pixels.
const FRAME_HEADING = 19;
const GAP = 3;
const mapView = { module: 0, measure: NODES };

// For each module, the index in SEVERITIES of its most severe finding, or Infinity.
const ownMaxSeverity = model.modules.map(() => Infinity);
for (const { modules, severity } of model.findings) {
  for (const index of modules) {
    ownMaxSeverity[index] = Math.min(ownMaxSeverity[index], SEVERITIES.indexOf(severity));
  }
}
const subtreeMaxSeverity = [...ownMaxSeverity];
for (let index = model.modules.length - 1; index > 0; index--) {
  const { parent } = model.modules[index];
  subtreeMaxSeverity[parent] = Math.min(subtreeMaxSeverity[parent], subtreeMaxSeverity[index]);
}

function getAncestors(index) {
  return index < 0 ? [] : [...getAncestors(model.modules[index].parent), index];
}

const getModulePath = (index) => getAncestors(index).slice(1).map((i) => model.modules[i].name).join(".");

function mergeParts(parts) {
  const types = {};
  for (const [type, statistics] of parts.flatMap((part) => Object.entries(part.types))) {
    types[type] = statistics.map((statistic, i) => statistic + (types[type]?.[i] ?? 0));
  }
  const maxSeverity = parts.reduce((minimum, part) => Math.min(minimum, part.maxSeverity), Infinity);
  const name = `${formatNumber(parts.length)} more`;
  return { name, title: name, types, maxSeverity, size: sumMeasure(types, mapView.measure) };
}

// A module's children and its own contents, the largest first, with those too small to draw merged.
function getTreemapParts(index, area) {
  const { own, total, end } = model.modules[index];
  let parts = [{ name: "(itself)", title: `Directly in ${getModulePath(index) || "the model"}`,
                 types: own, maxSeverity: ownMaxSeverity[index] }];
  for (let child = index + 1; child < end; child = model.modules[child].end) {
    const { name, total: types } = model.modules[child];
    parts.push({ index: child, name, types, maxSeverity: subtreeMaxSeverity[child] });
  }
  for (const part of parts) part.size = sumMeasure(part.types, mapView.measure);
  parts = parts.filter((part) => part.size > 0).sort((a, b) => b.size - a.size);
  const minimum = (sumMeasure(total, mapView.measure) * SMALLEST_TILE) / area;
  const tinyParts = parts.filter((part) => part.size < minimum);
  return tinyParts.length < 2 ? parts : [...parts.slice(0, -tinyParts.length), mergeParts(tinyParts)];
}

// Halves the parts by size, and cuts the rectangle between the halves. Wide tiles suit labels.
function splitRectangle(parts, { x, y, width, height }, drawTile) {
  if (parts.length === 1) return drawTile(parts[0], { x, y, width, height });
  const totalSize = parts.reduce((sum, part) => sum + part.size, 0);
  let [count, size] = [1, parts[0].size];
  while (count < parts.length - 1 && size + parts[count].size / 2 < totalSize / 2) {
    size += parts[count++].size;
  }
  const [w, h] = [(width * size) / totalSize, (height * size) / totalSize];
  const [first, second] = width > 1.8 * height
    ? [{ x, y, width: w, height }, { x: x + w, y, width: width - w, height }]
    : [{ x, y, width, height: h }, { x, y: y + h, width, height: height - h }];
  splitRectangle(parts.slice(0, count), first, drawTile);
  splitRectangle(parts.slice(count), second, drawTile);
}

function formatTooltip(part) {
  const lines = Object.entries(part.types).map(([type, [parameters, bytes, nodes]]) =>
    `${type}: ` + [
      nodes && formatCount(nodes, "node"),
      parameters && `${formatWithSiPrefix(parameters)} parameters in ${formatWithSiPrefix(bytes, "B")}`,
    ].filter(Boolean).join(", "));
  const casts = model.modules[part.index]?.casts;
  if (casts) lines.push(formatCount(casts, "cast"));
  const headroom = model.modules[part.index]?.headroom;
  if (headroom) lines.push(`float16 headroom: ${headroom}`);
  return [part.title ?? getModulePath(part.index), ...lines].join("\n");
}

function getFillStyle(types) {
  const totalSize = sumMeasure(types, mapView.measure);
  const stripes = Object.entries(types).filter(([, statistics]) => statistics[mapView.measure] > 0);
  return element("div", { class: "paint" }, ...stripes.map(([type, statistics]) =>
    element("i", { "data-type": type, style: `flex: ${(100 * statistics[mapView.measure]) / totalSize}` })));
}

function drawPart(part, { x, y, width, height }) {
  [width, height] = [Math.max(1, width - GAP), Math.max(1, height - GAP)];
  const module = model.modules[part.index];
  const opens = module?.end > part.index + 1 && width > 70 && height > 2.4 * FRAME_HEADING;
  const isSmall = width < 30 || height < 20;
  const box = element(module ? "button" : "div", {
    class: opens ? "frame" : `tile${isSmall ? " small" : ""}`,
    style: `left: ${x}px; top: ${y}px; width: ${width}px; height: ${height}px`,
    title: formatTooltip(part),
    onclick: module ? () => openModule(part.index) : null,
  }, !opens && getFillStyle(part.types), !isSmall && span("", part.name));
  // Infos are omitted: nearly every module would have a marker.
  if (!opens && part.maxSeverity < 2) box.classList.add("flagged", SEVERITIES[part.maxSeverity]);
  byId("map").append(box);
  if (!opens) return;
  drawChildren(part.index, { x: x + GAP + 1, y: y + FRAME_HEADING, width: width - GAP - 2,
                           height: height - FRAME_HEADING - 1 });
}

function drawChildren(index, rectangle) {
  const parts = getTreemapParts(index, rectangle.width * rectangle.height);
  if (parts.length > 0) splitRectangle(parts, rectangle, drawPart);
}

function drawMap() {
  const map = byId("map");
  const { total, headroom } = model.modules[mapView.module];
  map.replaceChildren();
  drawChildren(mapView.module,
             { x: 0, y: 0, width: map.clientWidth + GAP, height: map.clientHeight + GAP });
  if (!map.firstChild) map.append(createRemark("Nothing to show by this measure."));
  byId("headroom").textContent = headroom ? `float16 headroom: ${headroom}` : "";
  byId("legend").replaceChildren(
    ...Object.keys(total).filter((type) => total[type][mapView.measure] > 0).map(createTypeLabel));
  byId("breadcrumbs").replaceChildren(...getAncestors(mapView.module).map((index) => {
    const name = model.modules[index].name || "all";
    return index === mapView.module
      ? span("muted", index ? name : "Click one to open it and to filter the findings")
      : element("button", { onclick: () => openModule(index) }, name);
  }));
  for (const button of byId("measures").children) {
    button.setAttribute("aria-pressed", MEASURES[button.textContent] === mapView.measure);
  }
}

function openModule(index) {
  mapView.module = index;
  drawMap();
  filterFindings();
}

function setUpMap() {
  for (const [name, measure] of Object.entries(MEASURES)) {
    const onclick = () => {
      mapView.measure = measure;
      drawMap();
    };
    byId("measures").append(element("button", { class: "chip", onclick }, name));
  }
  drawMap();
  addEventListener("resize", drawMap);
}
