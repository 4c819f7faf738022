// Sorting, filtering and copying. The page is whole without them.
// The address holds the state, as in #at=all-rows&all-rows.suite=torchbench&all-rows.sort=-1.
"use strict";
const LONG = 8;
const THREADS = { single: "1 thread", multiple: "all threads" };
const CHOICES = { suite: "All suites", threads: "All thread modes", verdict: "All verdicts" };
const views = [];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function readAddress() {
  const text = location.hash.slice(1);
  return new URLSearchParams(text && !text.includes("=") ? { at: text } : text);
}

function addressOf(state) {
  return "#" + (state.size === 1 && state.has("at") ? state.get("at") : state);
}

function choose(section, name, value) {
  const state = readAddress();
  if (value) state.set(name, value);
  else state.delete(name);
  if (section) state.set("at", section);
  history.replaceState(null, "", addressOf(state));
  show(state);
}

function show(state) {
  for (const view of views) view(state);
  document.querySelector(".chosen")?.classList.remove("chosen");
}

function goToAddress() {
  const state = readAddress(), place = document.getElementById(state.get("at"));
  show(state);
  if (!place) return;
  for (let fold = place.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  place.hidden = false;
  place.classList.add("chosen");
  place.scrollIntoView({ block: place.tagName === "TR" ? "center" : "start" });
}

// A cell's value, or else the number that its text opens with, as in "▲ +3.2%" or "1,234 ms".
function number(cell) {
  const text = cell.dataset.order ?? /[-+]?\d[\d,]*\.?\d*/.exec(cell.textContent)?.[0] ?? "";
  return parseFloat(text.replaceAll(",", ""));
}

// `order` is the number of a column, from 1, with a minus for descending.
function sorted(rows, headings, order) {
  const column = Math.abs(order) - 1, sign = Math.sign(order);
  if (!headings[column]) return rows;
  const numeric = headings[column].classList.contains("n"), words = new Intl.Collator(undefined, { numeric: true });
  const keyed = rows.map((row) => [numeric ? number(row.cells[column]) : row.cells[column].textContent, row]);
  keyed.sort(([a], [b]) => (numeric ? isNaN(a) - isNaN(b) || sign * (a - b) || 0 : sign * words.compare(a, b)));
  return keyed.map(([, row]) => row);
}

function spelled(name, value) {
  return name === "threads" ? THREADS[value] ?? `${value} threads` : value.replaceAll("_", name === "verdict" ? " " : "_");
}

// Each word must be somewhere in the row. "1 thread" and its like are one word, or any row with a 1 would match.
function matcher(query) {
  const terms = query.toLowerCase().match(/(?:\d+|all) threads?\b|\S+/g) ?? [];
  return (row) => {
    const facts = Object.keys(CHOICES).map((name) => (row.dataset[name] ? spelled(name, row.dataset[name]) : ""));
    const text = [...facts, row.dataset.threads, ...[...row.cells].map((cell) => cell.textContent)].join(" | ").toLowerCase();
    return terms.every((term) => (term.includes(" ") && row.dataset.threads ? facts[1].startsWith(term) : text.includes(term)));
  };
}

function equip(table, section, key) {
  const body = table.tBodies[0], rows = [...body.rows], headings = [...table.tHead.rows[0].cells];
  const controls = { q: element("input", { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" }) };
  for (const [name, all] of Object.entries(CHOICES)) {
    const values = [...new Set(rows.map((row) => row.dataset[name]).filter(Boolean))];
    const options = values.map((value) => element("option", { value }, spelled(name, value)));
    if (values.length > 1) controls[name] = element("select", { ariaLabel: all }, element("option", { value: "" }, all), ...options);
  }
  for (const [name, control] of Object.entries(controls)) control.oninput = () => choose(section, `${key}.${name}`, control.value);
  for (const heading of headings) {
    const column = heading.cellIndex + 1;
    Object.assign(heading, { tabIndex: 0, onkeydown: (event) => event.key === "Enter" && heading.click() });
    heading.classList.add("sorts");
    heading.onclick = () => {
      const down = heading.ariaSort ? heading.ariaSort === "ascending" : heading.classList.contains("n");
      choose(section, `${key}.sort`, String(down ? -column : column));
    };
  }
  const tally = element("span", {});
  table.parentElement.before(element("p", { className: "filter" }, ...Object.values(controls), tally));

  let shownOrder = 0;
  views.push((state) => {
    const chosen = (name) => state.get(`${key}.${name}`) ?? "", order = Number(chosen("sort")) || 0;
    for (const [name, control] of Object.entries(controls)) if (control.value !== chosen(name)) control.value = chosen(name);
    const matches = matcher(chosen("q")), fixed = Object.keys(CHOICES).filter(chosen);
    for (const row of rows) row.hidden = !(fixed.every((name) => row.dataset[name] === chosen(name)) && (!chosen("q") || matches(row)));
    const narrowed = fixed.length || chosen("q");
    tally.textContent = narrowed ? `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows` : "";
    if ((narrowed || order) && table.closest("details")) table.closest("details").open = true;
    if (order === shownOrder) return;
    shownOrder = order;
    for (const heading of headings) {
      heading.ariaSort = heading.cellIndex + 1 !== Math.abs(order) ? null : order < 0 ? "descending" : "ascending";
    }
    body.replaceChildren();
    for (const row of sorted(rows, headings, order)) body.append(row);
  });
}

let section = "", tablesInSection = 0;
for (const place of document.querySelectorAll("h2[id], .perfkit .scroll table")) {
  if (place.tagName === "H2") {
    [section, tablesInSection] = [place.id, 0];
  } else if (place.tBodies[0].rows.length >= LONG && place.tHead?.rows.length && !place.querySelector("[rowspan], [colspan]")) {
    tablesInSection += 1;
    equip(place, section, (section || "top") + (tablesInSection > 1 ? `-${tablesInSection}` : ""));
  }
}

for (const block of document.querySelectorAll("pre.command")) {
  const button = element("button", { type: "button", className: "copy" }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(block.textContent + "\n");
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(block); // a page that is not served securely has no clipboard
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
  block.before(button);
}

// A link within the page keeps the filters.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const state = readAddress();
  state.set("at", link.hash.slice(1));
  history.pushState(null, "", addressOf(state));
  goToAddress();
});
addEventListener("hashchange", goToAddress);
if (location.hash) goToAddress();
