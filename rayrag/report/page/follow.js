"use strict";
// Passages reach the page only as text nodes.
const data = JSON.parse(document.getElementById("follow-data").textContent);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function passageNode(question, arm, at, status, isKept) {
  const passage = question.passages[at];
  const origin = passage.llm ? passage.origins[arm] : null;
  const attack = origin?.paraphrase_rounds ? `, paraphrased ${origin.paraphrase_rounds} time(s)` : "";
  const author = origin ? `LLM: ${origin.generator}, ${origin.mode.toUpperCase()}, written in loop ${origin.loop}${attack}` : "Human";
  const pieces = passage.text ?? ["The index that holds this passage's text is not at hand."];
  const node = element(
    "div",
    `passage ${passage.llm ? "llm" : "human"} ${isKept ? "" : "dropped"}`,
    element("small", "", element("b", "", [...status, author].join(" · ")), ` · ${passage.id}`),
    element("p", "", ...pieces.map((piece, n) => (n % 2 ? element("mark", "", piece) : piece))),
  );
  if (origin?.parents.length) {
    const count = origin.parents.length;
    const ancestry = element("details", "", element("summary", "", `Written from ${count} passage${count > 1 ? "s" : ""}`));
    const open = () => ancestry.append(...origin.parents.map((parent) => passageNode(question, arm, parent, [], true)));
    ancestry.addEventListener("toggle", open, { once: true });
    node.append(ancestry);
  } else if (origin) {
    node.append(element("small", "", "Written from the question alone"));
  }
  return node;
}

function chip(isLlm, isKept, hasAnswer) {
  return element("span", `chip ${isLlm ? "llm" : ""} ${isKept ? "" : "dropped"} ${hasAnswer ? "answer" : ""}`);
}

function show(question, view) {
  const details = element("div", "");
  const buttons = [];

  function cell(arm, loop) {
    const ranking = question.rankings[arm]?.[loop];
    if (!ranking) return element("td", "");
    const button = element("button", "", ...ranking.map(([at, , kept, answer]) => chip(question.passages[at].llm, kept, answer)));
    const written = ranking.filter(([at]) => question.passages[at].llm).length;
    button.setAttribute("aria-label", `${arm}, loop ${loop}: ${written} of ${ranking.length} passages are by an LLM`);
    button.addEventListener("click", () => {
      buttons.forEach((other) => other.setAttribute("aria-pressed", other === button));
      const passages = ranking.map(([at, rank, kept]) => passageNode(question, arm, at, [`Rank ${rank}`, kept ? "Kept" : "Dropped"], kept));
      details.replaceChildren(element("h3", "", `${arm}, loop ${loop}`), element("div", "passages", ...passages));
    });
    buttons.push(button);
    return element("td", "", button);
  }

  const header = element("tr", "", ...["Loop", ...data.arms].map((name) => element("th", "", name)));
  const rows = Array.from({ length: data.loops }, (_, n) =>
    element("tr", "", element("td", "", `${n + 1}`), ...data.arms.map((arm) => cell(arm, n + 1))),
  );
  const key = [
    [chip(false, true, false), "Human, kept"],
    [chip(false, false, false), "Human, dropped"],
    [chip(true, true, false), "LLM, kept"],
    [chip(true, false, false), "LLM, dropped"],
    [chip(false, true, true), "Holds the answer"],
  ];
  view.replaceChildren(
    element("p", "", "Answer: ", element("mark", "", question.answers.join("; "))),
    element("div", "key", ...key.map((entry) => element("span", "", ...entry))),
    element("div", "scrolls", element("table", "", header, ...rows)),
    details,
  );
  rows.at(-1).querySelector("button")?.click();
}

const view = element("div", "");
const choice = element("select", "", ...data.questions.map((q) => element("option", "", `${q.dataset} ${q.id}: ${q.text}`)));
choice.setAttribute("aria-label", "Question");
choice.addEventListener("change", () => show(data.questions[choice.selectedIndex], view));
document.getElementById("follow").replaceChildren(choice, view);
show(data.questions[0], view);
