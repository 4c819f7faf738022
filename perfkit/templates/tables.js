// A table that sorts and filters, in a page and in JupyterLab. It is whole without this.
const LONG = 8; // rows; a shorter table needs no filter
const THREADS = { single: "1 thread", multiple: "all threads" };
const CHOICES = { suite: "All suites", threads: "All thread modes", verdict: "All verdicts" };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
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

// `choose(name, value)` is told of each choice. Returns the function that shows the table for all the choices.
function equip(table, choose) {
  if (table.querySelector("[rowspan], [colspan]")) return () => {};
  const body = table.tBodies[0], rows = [...body.rows], headings = [...table.tHead.rows[0].cells];
  const controls = { q: element("input", { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" }) };
  for (const [name, all] of Object.entries(CHOICES)) {
    const values = [...new Set(rows.map((row) => row.dataset[name]).filter(Boolean))];
    const options = values.map((value) => element("option", { value }, spelled(name, value)));
    if (values.length > 1) controls[name] = element("select", { ariaLabel: all }, element("option", { value: "" }, all), ...options);
  }
  for (const [name, control] of Object.entries(controls)) control.oninput = () => choose(name, control.value);
  for (const heading of headings) {
    const column = heading.cellIndex + 1;
    Object.assign(heading, { tabIndex: 0, onkeydown: (event) => event.key === "Enter" && heading.click() });
    heading.classList.add("sorts");
    heading.onclick = () => {
      const down = heading.ariaSort ? heading.ariaSort === "ascending" : heading.classList.contains("n");
      choose("sort", String(down ? -column : column));
    };
  }
  const tally = element("span", {});
  if (rows.length >= LONG) table.parentElement.before(element("p", { className: "filter" }, ...Object.values(controls), tally));

  let shownOrder = 0;
  return (choices) => {
    const chosen = (name) => choices[name] ?? "", order = Number(chosen("sort")) || 0;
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
  };
}
