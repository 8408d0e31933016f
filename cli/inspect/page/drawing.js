// Draws a finding's nodes as SVG, in rows from top to bottom.

const BOX = { width: 140, height: 38, across: 14, down: 40 };
const MARKS = { removed: "−", added: "+", changed: "~" };
const LANE = 44;  // The width that an arrow takes in a row that it passes.

const createSvgElement = (tag, attributes, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Keeps the end of a name, and the start of a label.
function truncateText(text, maxLength, keepsEnd) {
  const letters = [...text];
  if (letters.length <= maxLength) return text;
  return keepsEnd ? `…${letters.slice(1 - maxLength).join("")}` : `${letters.slice(0, maxLength - 1).join("")}…`;
}

// Each box is placed one row above its first consumer. An arrow that skips rows gets a slot in each.
function assignRows({ boxes, arrows }) {
  const slots = boxes.map((box) => ({ box, level: 0, width: BOX.width, sources: [] }));
  for (const [from, to] of [...arrows].sort((a, b) => b[1] - a[1])) {
    slots[from].level = Math.max(slots[from].level, slots[to].level + 1);
  }
  const routes = arrows.map(([from, to, type]) => {
    const stops = [slots[from]];
    for (let level = slots[from].level - 1; level > slots[to].level; level--) {
      stops.push({ level, width: LANE, sources: [stops.at(-1)] });
    }
    slots[to].sources.push(stops.at(-1));
    return { type, stops: [...stops, slots[to]], port: slots[to].sources.length };
  });
  // From the bottom up, operands keep their order.
  const rows = [slots.filter((slot) => slot.level === 0)];
  while (rows.at(-1).some((slot) => slot.sources.length > 0)) {
    rows.push([...new Set(rows.at(-1).flatMap((slot) => slot.sources))]);
  }
  return { rows: rows.reverse(), routes };
}

function assignCoordinates(rows) {
  const widthOf = (row) => row.reduce((sum, slot) => sum + slot.width + BOX.across, -BOX.across);
  const width = Math.max(...rows.map(widthOf));
  rows.forEach((row, index) => {
    let left = (width - widthOf(row)) / 2;
    for (const slot of row) {
      Object.assign(slot, { x: left + slot.width / 2, y: 8 + index * (BOX.height + BOX.down) });
      left += slot.width + BOX.across;
    }
  });
  return { width, height: rows.at(-1)[0].y + BOX.height + 2 };
}

function drawArrow({ type, stops, port }) {
  const target = stops.at(-1);
  const endX = target.x + BOX.width * ((port - 0.5) / target.sources.length - 0.5) * 0.9;
  let [x, y] = [stops[0].x, stops[0].y + BOX.height];
  let path = `M${x} ${y}`;
  let labelX = 0;
  for (const stop of stops.slice(1)) {
    const nextX = stop === target ? endX : stop.x;
    const middle = (y + stop.y) / 2;
    path += `C${x} ${middle} ${nextX} ${middle - 4} ${nextX} ${stop.y - 1}`;
    path += stop === target ? "m-4 -5l4 5l4 -5" : `v${BOX.height + 1}`;
    [labelX, x, y] = [(x + nextX) / 2, nextX, stop.y + BOX.height];
  }
  return createSvgElement("g", { class: "arrow", "data-type": type }, createSvgElement("path", { d: path }),
    createSvgElement("text", { x: labelX, y: target.y - BOX.down / 2 + 1 }, type));
}

function drawBox({ box: [label, name, detail, type, change, role], x, y }) {
  return createSvgElement("g", { class: `box ${change} ${role}`, "data-type": type },
    createSvgElement("title", {}, `${label}\n${detail}: ${type}`),
    createSvgElement("rect", { x: x - BOX.width / 2, y, width: BOX.width, height: BOX.height, rx: 7 }),
    createSvgElement("text", { x, y: y + 16 }, truncateText(label, 20, false)),
    createSvgElement("text", { x, y: y + 30, class: "name" }, truncateText(name, 21, true)),
    change && createSvgElement("circle", { cx: x + BOX.width / 2 - 2, cy: y + 1, r: 8.5 }),
    change && createSvgElement("text", { x: x + BOX.width / 2 - 2, y: y + 5, class: "mark" }, MARKS[change]));
}

function drawDiagram(diagram, caption) {
  const { rows, routes } = assignRows(diagram);
  const { width, height } = assignCoordinates(rows);
  // A wide drawing shrinks to a minimum scale, and then scrolls.
  const frame = { viewBox: `0 0 ${width} ${height}`, width, height, role: "img",
                  "aria-label": caption, style: `min-width: ${0.7 * width}px` };
  const key = Object.entries(MARKS)
    .filter(([change]) => diagram.boxes.some((box) => box[4] === change))
    .map(([change, mark]) => span(`toned ${change}`, `${mark} ${change}`));
  return element("figure", {}, element("figcaption", {}, caption, ...key),
    createSvgElement("svg", frame, ...routes.map(drawArrow),
          ...rows.flat().filter((slot) => slot.box).map(drawBox)));
}
