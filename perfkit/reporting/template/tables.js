// Sorting and filtering for long tables. The page is whole without it.
"use strict";
const LONG = 8;

// A cell's value, or else the number that its text opens with, as in "▲ +3.2%" or "1,234 ms".
function number(cell) {
  const text = cell.dataset.order ?? /[-+]?\d[\d,]*\.?\d*/.exec(cell.firstChild?.textContent ?? "")?.[0] ?? "";
  return parseFloat(text.replaceAll(",", ""));
}

function sort(table, column) {
  const headings = [...table.tHead.rows[0].cells], heading = headings[column], body = table.tBodies[0];
  const numeric = heading.classList.contains("n");
  const now = heading.ariaSort, down = now ? now === "ascending" : numeric, sign = down ? -1 : 1;
  const words = new Intl.Collator(undefined, { numeric: true });
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[column];
    return [numeric ? number(cell) : cell.textContent, row];
  });
  keyed.sort(([a], [b]) => (numeric ? isNaN(a) - isNaN(b) || sign * (a - b) || 0 : sign * words.compare(a, b)));
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.ariaSort = down ? "descending" : "ascending";
  body.replaceChildren();
  for (const [, row] of keyed) body.append(row);
}

for (const table of document.querySelectorAll(".perfkit .scroll table")) {
  const rows = [...table.tBodies[0].rows];
  if (rows.length < LONG || table.querySelector("[rowspan], [colspan]")) continue;
  for (const heading of table.tHead?.rows[0]?.cells ?? []) {
    heading.tabIndex = 0;
    heading.classList.add("sorts");
    heading.onclick = () => sort(table, heading.cellIndex);
    heading.onkeydown = (event) => event.key === "Enter" && heading.click();
  }
  const bar = document.createElement("p"), input = document.createElement("input"), tally = document.createElement("span");
  Object.assign(input, { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" });
  input.oninput = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const row of rows) row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
    tally.textContent = input.value ? `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows` : "";
  };
  bar.className = "filter";
  bar.append(input, tally);
  table.parentElement.before(bar);
}
