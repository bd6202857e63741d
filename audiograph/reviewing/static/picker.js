// Choosing a class by typing part of its name, or naming a new one.
import { $, element } from "./page.js";

const key = (name) => name.replaceAll("_", " ").trim().toLowerCase();

/** Resolves to a name, or to null if the dialog is dismissed. Typing can begin before the classes have arrived. */
export function pickClass(pendingClasses) {
  let classes = [], choices = [], selected = 0;
  const listed = pendingClasses.then((names) => ((classes = names), list()), () => {});

  function list() {
    const typed = $("typed").value.trim(), wanted = key(typed);
    const rank = (name) => (key(name) === wanted ? 0 : key(name).startsWith(wanted) ? 1 : 2);
    const known = classes.filter((name) => key(name).includes(wanted)).sort((one, other) => rank(one) - rank(other));
    choices = known.slice(0, 100).map((name) => ({ name, text: name }));
    if (typed && !known.some((name) => rank(name) === 0)) choices.push({ name: typed, text: `New class: ${typed}` });
    select(0);
  }

  function select(index) {
    selected = (index + choices.length) % choices.length;
    const options = choices.map(({ name, text }, place) => {
      const properties = { id: `choice-${place}`, role: "option", ariaSelected: place === selected };
      return element("div", { ...properties, onclick: () => $("picker").close(name) }, text);
    });
    $("choices").replaceChildren(...options);
    $("typed").setAttribute("aria-activedescendant", `choice-${selected}`);
    options[selected]?.scrollIntoView({ block: "nearest" });
  }

  $("typed").oninput = list;
  $("typed").onkeydown = (event) => {
    if (event.isComposing || !["ArrowDown", "ArrowUp", "Enter"].includes(event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Enter") listed.then(() => $("picker").close(choices[selected]?.name));
    else select(selected + (event.key === "ArrowDown" ? 1 : -1));
  };
  $("typed").value = $("picker").returnValue = "";
  $("picker").showModal();
  list();
  return new Promise((resolve) => ($("picker").onclose = () => resolve($("picker").returnValue || null)));
}
