// Draws a page's charts, makes its tables sortable, and in the dashboard keeps it current.
// The server renders all text. Nothing here turns text into markup.
"use strict";

const SECONDS_BETWEEN_UPDATES = 3;
const MAX_MARKED_POINTS = 12;
const DASHES = { solid: "solid", dashed: "dash", dotted: "dot" };

// What the reader has chosen. It outlasts the elements, which an update replaces.
const hiddenLines = new Set();
const selectedRuns = new Set();
const sortings = new Map(); // For a section's id, { column, direction }.

const all = (root, selector) => [...root.querySelectorAll(selector)];
const themeColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

// Charts

// Plotly reads a subset of HTML in its labels.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const formatNumber = (number) => number?.toLocaleString("en", { maximumSignificantDigits: 5 }) ?? "";
const lineKey = (line) => line.style.color + line.style.dashes;

function tracesOf(line, kind) {
  const { color, dashes } = line.style;
  const shape = kind === "stairs" ? "hv" : "linear";
  const hasPoints = kind === "points" || line.x.length <= MAX_MARKED_POINTS;
  const values = kind === "intervals" ? line.x : line.y;
  const details = values.map((value, index) => {
    const count = line.counts?.[index];
    const band = line.low && count !== 1 ? ` (${formatNumber(line.low[index])} to ${formatNumber(line.high[index])})` : "";
    const fewer = count < line.counts?.[0] ? `; ${count} this far` : "";
    return `<b>${formatNumber(value)}</b>${band}  ${asText(line.label)}${fewer}`;
  });
  const mean = {
    x: line.x,
    y: line.y,
    mode: kind === "points" || kind === "intervals" ? "markers" : hasPoints ? "lines+markers" : "lines",
    line: { color, dash: DASHES[dashes], width: 2, shape },
    marker: { color, size: kind === "curves" ? 5 : 9 },
    text: details,
    hovertemplate: "%{text}<extra></extra>",
  };
  if (!line.low) return [mean];
  const band = { mode: "lines", hoverinfo: "skip" };
  if (kind === "intervals") {
    const [y] = line.y;
    return [{ ...band, x: [line.low[0], line.high[0]], y: [y, y], line: { color: `${color}66`, width: 8 } }, mean];
  }
  const edge = { ...band, x: line.x, line: { width: 0, shape } };
  return [{ ...edge, y: line.low }, { ...edge, y: line.high, fill: "tonexty", fillcolor: `${color}33` }, mean];
}

function layoutOf(chart) {
  const lineColor = themeColor("--line");
  const axis = { gridcolor: lineColor, linecolor: lineColor, zerolinecolor: lineColor, automargin: true };
  const isEmpty = chart.lines.length === 0;
  return {
    uirevision: "kept", // An update keeps the reader's zoom.
    margin: { l: 48, r: 8, t: 8, b: 40 },
    font: { family: "system-ui, sans-serif", size: 12, color: themeColor("--faint") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    hovermode: chart.kind === "curves" || chart.kind === "stairs" ? "x unified" : "closest",
    hoverdistance: chart.kind === "points" ? 20 : -1, // Evaluations may lie far apart.
    hoverlabel: { bgcolor: themeColor("--card"), bordercolor: lineColor, font: { color: themeColor("--text") } },
    modebar: { bgcolor: "rgba(0,0,0,0)", color: themeColor("--faint"), activecolor: themeColor("--text") },
    xaxis: { ...axis, visible: !isEmpty, title: { text: asText(chart.x_label), standoff: 4 }, spikethickness: 1 },
    yaxis:
      chart.kind === "intervals"
        ? { visible: false, range: [0.5 - chart.lines.length, 0.5] }
        : { ...axis, visible: !isEmpty, exponentformat: "e", minexponent: 4 },
    annotations: isEmpty ? [{ text: "no data", showarrow: false, xref: "paper", yref: "paper" }] : [],
  };
}

let plotlyLoading;

// It is large, so the dashboard fetches it only for a page that has a chart.
function loadPlotly() {
  plotlyLoading ??= new Promise((resolve) => {
    if (window.Plotly) return resolve();
    const script = Object.assign(document.createElement("script"), { src: document.body.dataset.plotly });
    script.onload = resolve;
    document.head.append(script);
  });
  return plotlyLoading;
}

async function drawChart(element) {
  await loadPlotly();
  const chart = JSON.parse(element.dataset.chart);
  const lines = chart.lines.filter((line) => !hiddenLines.has(lineKey(line)));
  const config = { responsive: true, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]], displaylogo: false };
  await Plotly.react(element, lines.flatMap((line) => tracesOf(line, chart.kind)), layoutOf(chart), config);
  element.dataset.drawn = "";
}

// A long page has many charts, so each is drawn only as it comes near the window.
const chartWatcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => drawChart(entry.target)),
  { rootMargin: "800px" },
);

function drawCharts(root) {
  for (const element of all(root, ".chart")) {
    chartWatcher.unobserve(element);
    chartWatcher.observe(element);
  }
  all(root, ".legend").forEach(drawLegend);
}

// One legend serves all charts of a section.
function drawLegend(legend) {
  const lines = all(legend.parentElement, ".chart").flatMap((element) => JSON.parse(element.dataset.chart).lines);
  const labelled = new Map(lines.filter((line) => line.label).map((line) => [lineKey(line), line]));
  const buttons = [...labelled].map(([key, line]) => {
    const button = Object.assign(document.createElement("button"), { textContent: line.label, title: "Show or hide" });
    button.style.setProperty("--color", line.style.color);
    button.style.setProperty("--dashes", line.style.dashes);
    button.setAttribute("aria-pressed", !hiddenLines.has(key));
    button.onclick = () => {
      hiddenLines.has(key) ? hiddenLines.delete(key) : hiddenLines.add(key);
      drawCharts(document);
    };
    return button;
  });
  legend.replaceChildren(...buttons);
}

// Tables

const collator = new Intl.Collator(undefined, { numeric: true });

function sortTable(table) {
  const sorting = sortings.get(table.closest("section").id);
  if (!sorting) return;
  const { column, direction } = sorting;
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading) => heading.removeAttribute("aria-sort"));
  headings[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");

  const isNumber = headings[column].classList.contains("number");
  const valueOf = (row) => (isNumber ? row.cells[column].dataset.value : row.cells[column].textContent) || null;
  const rows = [...table.tBodies[0].rows];
  const known = rows.filter((row) => valueOf(row) !== null);
  known.sort((a, b) => direction * (isNumber ? valueOf(a) - valueOf(b) : collator.compare(valueOf(a), valueOf(b))));
  table.tBodies[0].append(...known, ...rows.filter((row) => valueOf(row) === null));
}

function chooseSorting(heading) {
  const id = heading.closest("section").id;
  const before = sortings.get(id);
  const firstDirection = heading.classList.contains("number") ? -1 : 1;
  const direction = before?.column === heading.cellIndex ? -before.direction : firstDirection;
  sortings.set(id, { column: heading.cellIndex, direction });
  sortTable(heading.closest("table"));
}

// Hides the runs that lack any word of the filter, and ticks those that are selected.
function showSelection() {
  const filter = document.getElementById("filter");
  if (!filter) return;
  const words = filter.value.toLowerCase().split(/\s+/);
  const boxes = all(document, "[name=run]");
  for (const box of boxes) {
    const row = box.closest("tr");
    const text = [...row.cells].filter((cell) => !cell.matches(".number")).map((cell) => cell.textContent).join(" ");
    row.hidden = !words.every((word) => text.toLowerCase().includes(word));
    box.checked = selectedRuns.has(box.value);
  }
  const shown = boxes.filter((box) => !box.closest("tr").hidden);
  const nSelected = boxes.filter((box) => box.checked).length;
  all(document, ".select-all").forEach((box) => (box.checked = shown.length > 0 && shown.every((each) => each.checked)));
  const share = shown.length < boxes.length ? `${shown.length} of ` : "";
  document.getElementById("count").textContent = `${share}${boxes.length} ${boxes.length === 1 ? "run" : "runs"}`;
  document.getElementById("compare").textContent = nSelected ? `Compare ${nSelected}` : "Compare";
  document.getElementById("compare").disabled = nSelected === 0;
}

function select(box) {
  const boxes = box.matches(".select-all") ? all(document, "tr:not([hidden]) [name=run]") : [box];
  boxes.forEach((each) => (box.checked ? selectedRuns.add(each.value) : selectedRuns.delete(each.value)));
  showSelection();
}

async function copyCommand(button) {
  const command = button.parentElement.querySelector("pre");
  getSelection().selectAllChildren(command); // Only a page on this machine, or with HTTPS, has the clipboard.
  await navigator.clipboard?.writeText(command.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Ctrl-C";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// Keeping the page current

const markupOf = new WeakMap(); // Each section as the server sent it.

function prepare(section, markup) {
  markupOf.set(section, markup);
  all(section, ".sortable").forEach(sortTable);
  all(section, ".log pre").forEach((log) => (log.scrollTop = log.scrollHeight));
  drawCharts(section);
}

// What makes a video or a chart the same one in the next version of the page.
function identity(element) {
  if (element.matches("video")) return element.getAttribute("src");
  const chart = JSON.parse(element.dataset.chart);
  return `${chart.title} over ${chart.x_label}`;
}

// Puts `fresh` in the place of `old`. Charts and videos move over, and so keep their zoom and go on playing.
function replaceSection(old, fresh) {
  const markup = fresh.outerHTML;
  const scrollers = ".table, pre";
  const isAtEnd = (box) => box.scrollTop + box.clientHeight >= box.scrollHeight - 2;
  const positions = all(old, scrollers).map((box) => ({ left: box.scrollLeft, top: isAtEnd(box) ? null : box.scrollTop }));
  const kept = new Map(all(old, ".chart, video").map((element) => [identity(element), element]));
  for (const element of all(fresh, ".chart, video")) {
    const earlier = kept.get(identity(element));
    if (!earlier) continue;
    Object.assign(earlier.dataset, element.dataset);
    element.replaceWith(earlier);
  }
  old.replaceWith(fresh);
  prepare(fresh, markup);
  all(fresh, scrollers).forEach((box, index) => positions[index] && box.scrollTo(positions[index].left, positions[index].top ?? box.scrollTop));
}

async function update() {
  const response = await fetch(location.href, { cache: "no-store" });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const container = document.getElementById("sections");
  const freshSections = all(page, "section");
  const ids = freshSections.map((section) => section.id);
  all(container, "section").filter((section) => !ids.includes(section.id)).forEach((section) => section.remove());
  freshSections.forEach((parsed, index) => {
    const old = container.children[index];
    if (old?.id === parsed.id && markupOf.get(old) === parsed.outerHTML) return;
    const fresh = document.importNode(parsed, true);
    if (old?.id !== parsed.id) prepare(container.insertBefore(fresh, old ?? null), parsed.outerHTML);
    // An update would drop text that the reader is selecting.
    else if (getSelection().isCollapsed || !old.contains(getSelection().anchorNode)) replaceSection(old, fresh);
  });
  [...container.children].slice(freshSections.length).forEach((section) => section.remove());
  showSelection();
}

async function keepCurrent() {
  const connection = document.getElementById("connection");
  let seconds = SECONDS_BETWEEN_UPDATES;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
    if (document.hidden) continue;
    const start = performance.now();
    await update().then(
      () => (connection.textContent = ""),
      () => (connection.textContent = "Not updating"),
    );
    // The server shares its cores with the runs, so a slow page asks less often.
    seconds = Math.max(SECONDS_BETWEEN_UPDATES, (10 * (performance.now() - start)) / 1000);
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".sortable th button")) chooseSorting(target.parentElement);
  if (target.matches(".copy")) copyCommand(target);
  if (target.matches("[name=run], .select-all")) select(target);
});
document.getElementById("filter")?.addEventListener("input", showSelection);
window.addEventListener("pageshow", showSelection); // Going back restores the filter's text.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts(document));
all(document, "section").forEach((section) => prepare(section, section.outerHTML));
showSelection();
if (document.body.dataset.plotly) keepCurrent();
