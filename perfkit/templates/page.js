
// The address holds the choices of every table, as in #at=all-rows&all-rows.suite=torchbench&all-rows.sort=-1.
const views = new Map(); // a table's name in the address -> the function that shows it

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
  for (const [key, view] of views) {
    const own = [...state].filter(([name]) => name.startsWith(`${key}.`));
    view(Object.fromEntries(own.map(([name, value]) => [name.slice(key.length + 1), value])));
  }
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

let section = "", tablesInSection = 0;
for (const place of document.querySelectorAll("h2[id], .perfkit .scroll table")) {
  if (place.tagName === "H2") {
    [section, tablesInSection] = [place.id, 0];
  } else {
    tablesInSection += 1;
    const at = section, key = (section || "top") + (tablesInSection > 1 ? `-${tablesInSection}` : "");
    views.set(key, equip(place, (name, value) => choose(at, `${key}.${name}`, value)));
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
