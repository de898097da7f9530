// Driving. The dead-man switch is Shift, or the pointer held down on a button.

import { $, button, post, say } from "./link.js";

const PERIOD_MS = 50;
const MAX_UNANSWERED = 3; // a browser has six connections, and a stop must always find one
// Label, key, axis (the twist's six, then the gripper) and sign.
const CONTROLS = [
  ["Forward", "W", 0, 1], ["Left", "A", 1, 1], ["Up", "R", 2, 1], ["Open", "O", 6, 1],
  ["Back", "S", 0, -1], ["Right", "D", 1, -1], ["Down", "F", 2, -1], ["Close", "C", 6, -1],
  ["Roll +", "L", 3, 1], ["Pitch +", "I", 4, 1], ["Yaw +", "Q", 5, 1], null,
  ["Roll −", "J", 3, -1], ["Pitch −", "K", 4, -1], ["Yaw −", "E", 5, -1], null,
];

const driver = crypto.randomUUID();
const controls = new Map();
const keys = new Set();
let shift = false, pointed = null, driving = false, allowed = false;
let sequence = 0, unanswered = 0, aheadS = 0, refusal = "";

export function allowDriving(state) {
  allowed = Boolean(state?.drivable);
  if (state) aheadS = state.clock_s - performance.now() / 1000;
  if (allowed) show();
  else release();
}

// Only a new press takes hold again.
export function release() {
  shift = false;
  pointed = null;
  keys.clear();
  send();
}

const held = (code) => pointed === code || (shift && keys.has(code));

async function send() {
  const was = driving;
  driving = shift || pointed !== null;
  show();
  if (!driving) {
    if (was) post("drive", { driver, sequence: sequence++, enabled: false });
    return;
  }
  if (unanswered >= MAX_UNANSWERED) return;
  const axes = Array(7).fill(0);
  for (const [code, { axis, sign }] of controls) if (held(code)) axes[axis] += sign;
  const hand = { enabled: true, twist: axes.slice(0, 6), gripper: axes[6] };
  const stamp_s = aheadS + performance.now() / 1000;
  unanswered++;
  const answer = await post("drive", { driver, sequence: sequence++, stamp_s, ...hand }, 1000);
  unanswered--;
  refusal = answer?.message ?? "";
  if (!answer) release();
}

function show() {
  for (const [code, { element }] of controls) {
    element.classList.toggle("held", held(code));
    element.disabled = !allowed;
  }
  if (driving) say("hand", refusal || "you are driving", refusal ? "bad" : "good");
  else say("hand", allowed ? "released" : "nothing takes driving now", "");
}

for (const control of CONTROLS) {
  if (!control) {
    $("pad").append(document.createElement("span"));
    continue;
  }
  const [label, key, axis, sign] = control;
  const element = $("pad").appendChild(button(label, key));
  controls.set(`Key${key}`, { element, axis, sign });
  element.tabIndex = -1;
  element.onpointerdown = (event) => {
    if (event.button !== 0 || !allowed) return;
    element.releasePointerCapture(event.pointerId); // so that a finger can slide off it
    pointed = `Key${key}`;
    send();
  };
  element.onpointerup = element.onpointerleave = element.onpointercancel = () => {
    if (pointed === null) return;
    pointed = null;
    send();
  };
}

addEventListener("keydown", (event) => {
  // A shortcut may swallow the key's release.
  if (event.ctrlKey || event.altKey || event.metaKey) return release();
  if (event.repeat || !allowed) return;
  if (event.key === "Shift") shift = true;
  else if (controls.has(event.code)) keys.add(event.code);
  else return;
  shift &&= event.shiftKey;
  send();
});
addEventListener("keyup", (event) => {
  keys.delete(event.code);
  shift &&= event.shiftKey && event.key !== "Shift";
  send();
});
for (const name of ["blur", "pagehide", "contextmenu", "offline"]) addEventListener(name, release);
document.addEventListener("visibilitychange", release);
setInterval(() => driving && (document.hasFocus() ? send() : release()), PERIOD_MS);
