// Sorting and filtering for long tables. The page is whole without it.
"use strict";
const LONG = 8;
const UNITS = { ns: 1e-9, "µs": 1e-6, ms: 1e-3, kB: 1e3, MB: 1e6, GB: 1e9 };

// The number that a cell opens with: 1,234.5, 12 ms, +3.2%, ×12 or ×1/20. The last two are changes, like the third.
function number(text) {
  const found = /(×(?:1\/)?)?([-+]?\d[\d,]*\.?\d*(?:e[-+]?\d+)?) ?([a-zA-Zµ]*)/.exec(text);
  if (!found) return NaN;
  const value = parseFloat(found[2].replaceAll(",", "")) * (UNITS[found[3]] ?? 1);
  return !found[1] ? value : 100 * ((found[1] === "×" ? value : 1 / value) - 1);
}

function sort(table, column) {
  const headings = [...table.tHead.rows[0].cells], heading = headings[column], body = table.tBodies[0];
  const numeric = heading.classList.contains("n");
  const now = heading.ariaSort, down = now ? now === "ascending" : numeric, sign = down ? -1 : 1;
  const words = new Intl.Collator(undefined, { numeric: true });
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[column];
    return [numeric ? number(cell.firstChild?.textContent ?? "") : cell.textContent, row];
  });
  keyed.sort(([a], [b]) => (numeric ? isNaN(a) - isNaN(b) || sign * (a - b) || 0 : sign * words.compare(a, b)));
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.ariaSort = down ? "descending" : "ascending";
  body.replaceChildren();
  for (const [, row] of keyed) body.append(row);
}

for (const table of document.querySelectorAll(".perfkit .scroll table")) {
  const rows = [...table.tBodies[0].rows], long = table.closest(".long");
  if (table.closest(".first-rows") || (rows.length < LONG && !long)) continue;
  const unfold = () => long && (long.querySelector("details").open = true);
  for (const heading of (long ?? table).querySelectorAll("th")) {
    heading.tabIndex = 0;
    heading.classList.add("sorts");
    heading.onclick = () => (unfold(), sort(table, heading.cellIndex));
    heading.onkeydown = (event) => event.key === "Enter" && heading.click();
  }
  const bar = document.createElement("p"), input = document.createElement("input"), tally = document.createElement("span");
  Object.assign(input, { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" });
  input.oninput = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const row of rows) row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
    tally.textContent = input.value ? `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows` : "";
    unfold();
  };
  bar.className = "filter";
  bar.append(input, tally);
  (long ?? table.parentElement).before(bar);
}
