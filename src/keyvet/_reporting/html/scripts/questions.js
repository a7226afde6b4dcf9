// The questions for a person, and the file of decisions that their answers make.

const FORMAT_VERSION = 1;
const TASKS_AT_ONCE = 10;
// What has been decided, by the task and then the question or the program that it is about.
const decisions = new Map();
const subjectOf = (row) => JSON.stringify([String(row.task_id), row.program_id || row.question || row.input]);

async function startQuestions(entries) {
  for (const row of await unpack("decided")) decisions.set(subjectOf(row), row);
  const [list, more] = ["asked", "more-asked"].map(byId);
  let shown = 0;
  async function extend() {
    const added = entries.slice(shown, (shown += TASKS_AT_ONCE));
    for (const entry of added) list.append(taskQuestionsView(await detailOf(entry, "question-pack")));
    more.textContent = `Show more (${count(Math.max(entries.length - shown, 0), "task")} left)`;
    more.hidden = shown >= entries.length;
  }
  more.addEventListener("click", extend);
  byId("download").addEventListener("click", () => {
    const lines = [...decisions.values()].map((row) => `${JSON.stringify({ format_version: FORMAT_VERSION, ...row })}\n`);
    download("decisions.jsonl", lines.join(""), "application/jsonl");
  });
  // Programs are marked in several questions at once.
  list.addEventListener("change", () => list.querySelectorAll("form").forEach((form) => form.dispatchEvent(new Event("refresh"))));
  await extend();
  tellDecided();
}

function tellDecided() {
  byId("decided-count").textContent = count(decisions.size, "decision");
  byId("download").disabled = !decisions.size;
}

function taskQuestionsView({ task, text, contract, questions }) {
  const isSuspect = questions[0].is_suspect;
  const heading = [
    isSuspect && make("span.tag.bad", "suspect"),
    make("span.name", task),
    make("span.counted", make("span.set_aside", count(questions.length, "question"))),
  ];
  return folded("details.asked", heading, () => make("div.detail", taskView(text, contract), inParts(questions, questionForm)));
}

function control(type, ...label) {
  const input = make("input");
  input.type = type;
  return [input, make(type === "checkbox" ? "label.tick-box" : "label.grow", type === "checkbox" ? [input, label] : [label, input])];
}

function questionForm(question) {
  const about = { task_id: question.task_id, question: question.question, input: question.input };
  const answers = [
    ...question.tests.map((each) => ({ ...each, said: `expected ${each.said}` })),
    ...question.programs,
  ];
  const values = [...new Set(answers.map((each) => each.value).filter((value) => value !== undefined))];
  const ticks = values.map((value) => [value, ...control("checkbox", make("code", value), " is right")]);
  const [other, otherLabel] = control("text", "Another right value, written as Python");
  const [outside, outsideLabel] = control("checkbox", "This input is outside the task");
  const programs = question.programs.flatMap((each) => each.by).map((id) => [id, ...control("checkbox", id)]);
  const form = make(
    `form.case.${question.is_suspect ? "dropped" : "set_aside"}`,
    make("p", make("span", question.why), make("span.faint", question.question)),
    make(
      "dl.evidence",
      make("dt", "input"),
      make("dd", make("code", question.input)),
      make("dt", "answers"),
      answers.map((each) => make("dd", make("code", each.said), " ", make("span.who", each.by.join(", ")))),
    ),
    make("fieldset.controls", make("legend", "Tick one value, or all that will do"), ticks.map((each) => each[2]), outsideLabel, otherLabel),
    programs.length && make("fieldset.controls", make("legend", "Tick any program that is wrong"), programs.map((each) => each[2])),
  );
  const keep = (row, isDecided) => (isDecided ? decisions.set(subjectOf(row), row) : decisions.delete(subjectOf(row)));
  const wrong = (id) => ({ task_id: question.task_id, decision: "wrong_program", program_id: id });

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", (event) => {
    const program = programs.find(([, box]) => box === event.target);
    if (program) {
      keep(wrong(program[0]), event.target.checked);
      return tellDecided();
    }
    // An input that is outside the task has no right value.
    if (event.target === outside) {
      other.value = "";
      for (const [, box] of ticks) box.checked = false;
    } else outside.checked = false;
    const ticked = ticks.filter(([, box]) => box.checked).map(([value]) => value);
    const right = [...new Set([...ticked, other.value.trim()])].filter(Boolean);
    if (outside.checked) keep({ ...about, decision: "outside" }, true);
    else keep({ ...about, decision: right.length > 1 ? "any_of" : "value", values: right }, right.length);
    tellDecided();
  });
  form.addEventListener("refresh", () => programs.forEach(([id, box]) => (box.checked = decisions.has(subjectOf(wrong(id))))));
  form.dispatchEvent(new Event("refresh"));
  return form;
}
