// The run's state, the stop, and the operator's decisions.

import { showCamera, watchCamera } from "./camera.js";
import { showCurve } from "./curve.js";
import { allowDriving, release } from "./drive.js";
import { $, button, get, post, say, sleep } from "./link.js";

const PERIOD_MS = 150;
const ANSWER_MS = 6000;
// Label and key. Any other choice is shown by its name.
const CHOICES = new Map([
  ["confirm", ["Scene is reset, go on", "Enter"]],
  ["success", ["Success", "Y"]],
  ["failure", ["Failure", "N"]],
  ["pause", ["Pause", "P"]],
  ["redo", ["Redo"]],
  ["discard", ["Discard"]],
  ["finish", ["Finish", "Enter"]],
  ["quit", ["Quit"]],
  ["accept", ["Accept the changed scene"]],
]);

let state = null, offered = "", fading;

function alarm(id, text) {
  say(id, text);
  $(id).hidden = !text;
}

function answer(text, ok) {
  say("answer", text, ok ? "good" : "bad");
  clearTimeout(fading);
  fading = setTimeout(() => say("answer", ""), ANSWER_MS);
}

async function stop() {
  const asked = post("stop", {}, 3000);
  release();
  const reply = await asked;
  alarm("unstopped", reply?.ok ? "" : "The stop was NOT acknowledged. Use the arm's emergency stop.");
  if (reply?.ok) answer(reply.message, true);
}

async function decide(decision, region = []) {
  if (!state?.choices.includes(decision)) return;
  const reply = await post("decide", { decision, region, question: state.question });
  const text = reply?.message === decision ? `sent: ${decision}` : reply?.message;
  answer(text ?? `no answer to '${decision}'`, reply?.ok);
}

function showChoices(choices) {
  if (JSON.stringify(choices) === offered) return;
  offered = JSON.stringify(choices);
  $("choices").replaceChildren(...choices.filter((name) => name !== "select").map((name) => {
    const element = button(...(CHOICES.get(name) ?? [name]));
    element.dataset.choice = name;
    // The second click of a double click would answer the next question.
    element.onclick = (event) => event.detail < 2 && decide(name);
    return element;
  }));
}

function show() {
  document.title = `${state.question ? "● " : ""}${state.task} · rl_robot`;
  say("task", state.task);
  say("robot", state.simulated ? "simulation" : "real arm", state.simulated ? "tag" : "tag real");
  say("phase", [state.phase || state.verb, state.paused && "paused"].filter(Boolean).join(" · "));
  const waiting = state.reason ? "Waiting" : "Nothing to decide";
  const idle = state.paused ? "Pausing before the next episode" : waiting;
  say("question", state.coordinator_heard ? state.question || idle : "");
  $("decisions").classList.toggle("asking", Boolean(state.question));
  say("reason", state.reason);
  say("stopped", state.stop_reason && `The arm is stopped: ${state.stop_reason}`);
  if (!state.arm_heard) say("arm", "the arm node is silent", "bad");
  else say("arm", state.stop_reason ? "arm stopped" : "arm enabled", state.stop_reason ? "bad" : "good");
  alarm("lost", state.coordinator_heard ? "" : "No word from the coordinator. Stop goes straight to the arm.");
  showChoices(state.choices);
  showCamera(state);
}

async function follow() {
  for (;;) {
    state = await get("state").then((response) => response.json()).catch(() => null);
    allowDriving(state);
    document.body.classList.toggle("lost", !state);
    if (state) {
      show();
      await showCurve(state).catch(() => {});
    } else {
      alarm("lost", "Lost the run: it has ended, or the connection is down. Nothing here reaches the arm. Trying again…");
      showChoices([]);
    }
    await sleep(state ? PERIOD_MS : 500);
  }
}

$("stop").onpointerdown = stop;
$("stop").onclick = (event) => event.detail === 0 && stop(); // from the keyboard
addEventListener("keydown", (event) => {
  if (event.key === " " || event.key === "Escape") {
    event.preventDefault();
    if (!event.repeat) stop();
  } else if (event.repeat) {
    if (event.key === "Enter") event.preventDefault();
  } else if (!(event.ctrlKey || event.altKey || event.metaKey)) {
    if (event.key === "Enter" && event.target.matches("button:focus-visible")) return;
    for (const [name, [, key]] of CHOICES) {
      if (key?.toLowerCase() !== event.key.toLowerCase()) continue;
      event.preventDefault();
      decide(name);
    }
  }
});
// Space would also press the button that has the focus.
addEventListener("keyup", (event) => event.key === " " && event.preventDefault());
// A button that was clicked must not take the next Enter for itself.
addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());

follow();
watchCamera((region) => decide("select", region));
